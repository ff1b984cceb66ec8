// biome-ignore-all lint/suspicious/noTemplateCurlyInString: this is the syntax of the config's placeholders
// What makes a box a site of a fleet, for the image's set-up file.
import { isMap, parseDocument } from 'yaml';
import { brokerUrlProblem, exposesLogin, parseBrokerUrl } from '../../connectors/mqtt/broker-url.ts';
import { OperatorError } from '../../core/errors.ts';
import { publicKeysProblem } from './keys.ts';
import { siteNameProblem } from './topics.ts';

export interface JoinSettings {
  url: string;
  name: string;
  /** Default: the name. Unused without a password. */
  username?: string | undefined;
  password?: string | undefined;
  keys: readonly string[];
  /** Relative to bridge.yaml. */
  caFile?: string | undefined;
}

export function joinProblems(settings: JoinSettings): { setting: keyof JoinSettings; message: string }[] {
  const { url, name, password, keys } = settings;
  const exposed = (): string | undefined =>
    password && exposesLogin(parseBrokerUrl(url))
      ? 'the password would cross the network unencrypted: use mqtts:// or wss://'
      : undefined;
  const problems = [
    ['url', brokerUrlProblem(url) ?? exposed()],
    ['name', siteNameProblem(name)],
    ['keys', publicKeysProblem(keys.join(' '))],
  ] as const;
  return problems.flatMap(([setting, message]) => (message ? [{ setting, message }] : []));
}

/** A config that has a `fleet` section stays as it is. Throws if the text is not a YAML mapping. */
export function joinFleet(text: string, settings: JoinSettings): { config: string; variables: Record<string, string> } {
  const { url, name, username, password, keys, caFile } = settings;
  const variables = {
    SITE: name,
    FLEET_URL: url,
    FLEET_KEY: keys.join(' '),
    ...(password && { FLEET_USERNAME: username || name, FLEET_PASSWORD: password }),
  };
  const document = parseDocument(text);
  const { contents, errors } = document;
  if (errors.length > 0 || !isMap(contents)) throw new OperatorError('bridge.yaml has a mistake; put that right first');
  const asWritten = (section: string): string | undefined =>
    contents.items.map(({ key }) => String(key)).find((key) => key.toLowerCase() === section);
  if (asWritten('fleet')) return { config: text, variables };

  const remotes = asWritten('remotes') ?? 'remotes';
  if (!isMap(document.get(remotes))) document.set(remotes, document.createNode({}));
  const remote = document.hasIn([remotes, 'central']) ? 'fleet' : 'central';
  const link = {
    url: '${FLEET_URL}',
    ...(password && { username: '${FLEET_USERNAME}', password: '${FLEET_PASSWORD}' }),
    ...(caFile && { tls: { ca_cert_file: caFile } }),
  };
  document.setIn([remotes, remote], document.createNode(link));
  document.set('fleet', document.createNode({ remote, name: '${SITE}', trusted_keys: ['${FLEET_KEY}'] }));
  return { config: document.toString({ lineWidth: 0 }), variables };
}
