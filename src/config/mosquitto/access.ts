// Who gets in, and to what. Where the gateway cannot say the same as Mosquitto, it lets in less.
import { parseAclFile } from '../../broker/logins/acl-file.ts';
import type { ImportRequest, TopicRules } from '../../broker/shapes.ts';
import { type Line, leave } from './block.ts';
import { reservedTopics } from './bridge-topics.ts';
import type { MosquittoConf } from './conf-file.ts';
import type { MosquittoListener } from './listeners.ts';

export interface MosquittoAccess {
  /** Keys of `broker`. */
  settings: { allow_anonymous?: boolean; anonymous?: TopicRules };
  /** What to import, and the lines that name it. */
  logins?: { request: ImportRequest; lines: Line[] } | undefined;
  notes: string[];
}

function admitsAnonymous(
  conf: MosquittoConf,
  listener: MosquittoListener,
  plain: MosquittoListener | undefined,
): boolean {
  const { block, head, tls, loopback, byCertificate } = listener;
  // With no listener in its file, Mosquitto 2 serves this machine alone, and asks for no login.
  const admits = conf.securityOf(block).takeFlag('allow_anonymous') ?? !head;
  if (!tls?.require_client_cert) return admits;
  if (!plain) return admits && !byCertificate;
  // A common name that is no user here would be anonymous, as Mosquitto lets it be only on the plain listener.
  return admits && (!byCertificate || loopback || !plain.loopback);
}

/** Undefined is the gateway's default: only on loopback. */
function anonymousSetting(conf: MosquittoConf, listeners: readonly MosquittoListener[]): boolean | undefined {
  const plain = listeners.find(({ key }) => key === 'listen');
  const admitted = listeners.map((listener) => admitsAnonymous(conf, listener, plain));
  if (!admitted.includes(false)) return true;
  const local = admitted.filter((_, index) => listeners[index]?.loopback);
  const onLoopback = local.length > 0 && !local.includes(false);
  for (const { block, loopback } of listeners) {
    const security = conf.securityOf(block);
    const line = security.isOn('allow_anonymous') && security.find('allow_anonymous');
    if (line && !(onLoopback && loopback))
      leave(line, 'it would hold for every listener; give these clients a login, with `edgebridge user add`');
  }
  return onLoopback ? undefined : false;
}

export function readAccess(conf: MosquittoConf, listeners: readonly MosquittoListener[]): MosquittoAccess {
  const blocks = [...new Set(listeners.map(({ block }) => conf.securityOf(block)))];
  const guards = [conf.global.find('clientid_prefixes'), ...blocks.map((block) => block.find('plugin'))];
  const guard = guards.find(Boolean);
  if (guard || listeners.length === 0) {
    const reason = `${guard?.key ?? 'a closed listener'} may refuse whom this admits; add logins with \`edgebridge user\``;
    for (const line of [conf.global, ...blocks].flatMap(({ lines }) => lines))
      if (['allow_anonymous', 'password_file', 'acl_file'].includes(line.key)) leave(line, reason);
    return { settings: { allow_anonymous: false }, notes: ['No client can connect until it is given a login.'] };
  }

  const allow_anonymous = anonymousSetting(conf, listeners);
  const aclLines = blocks.flatMap((block) => block.take('acl_file') ?? []);
  const passwordLines = listeners.flatMap(({ block, byCertificate }) =>
    byCertificate ? [] : (conf.securityOf(block).take('password_file') ?? []),
  );
  const acl = aclLines[0] && conf.readFileIn(aclLines[0]);
  const text = passwordLines[0] && conf.readFileIn(passwordLines[0]);
  const rules = acl === undefined ? undefined : parseAclFile(acl);
  const byCertificate = listeners.some((listener) => listener.byCertificate);
  const passwordless = byCertificate && Boolean(rules?.users.size);
  const hasLogins = passwordless || /^\s*[^#\s]/m.test(text ?? '');

  // With no ACL Mosquitto allows every topic, and here `#` leaves out those that start with `$`.
  const reserved = conf.bridges.flatMap(({ lines }) => lines.flatMap(reservedTopics));
  const everything = ['#', ...new Set(reserved)];
  const grants = acl === undefined && { publish: everything, subscribe: everything };

  const notes = rules?.notes ?? [];
  if (byCertificate)
    notes.push("A certificate's common name must be a user here. Add any that is missing with `edgebridge user add`.");
  if (rules?.users.size && !hasLogins)
    notes.push("The ACL's users have no passwords, so they count as anonymous. Add them with `edgebridge user add`.");
  return {
    settings: {
      ...(allow_anonymous !== undefined && { allow_anonymous }),
      ...(rules && allow_anonymous !== false && { anonymous: rules.anonymous }),
    },
    logins: hasLogins
      ? { request: { text, acl, passwordless, ...grants }, lines: [...passwordLines, ...aclLines] }
      : undefined,
    notes,
  };
}
