import { isLoopback } from '../../core/address.ts';

type Mechanism = 'plain' | 'external' | 'anonymous';

interface Settings {
  sasl_mechanism: Mechanism | '';
  allow_insecure_plain: boolean;
}

interface Login {
  host: string;
  username: string | undefined;
  secure: boolean;
  hasCertificate: boolean;
}

export function saslMechanism(settings: Settings, username: string | undefined): Mechanism {
  return settings.sasl_mechanism || (username === undefined ? 'anonymous' : 'plain');
}

/** Why this login cannot work or would leak, if so. */
export function loginProblem(settings: Settings, login: Login): string | undefined {
  const mechanism = saslMechanism(settings, login.username);
  if (mechanism === 'external' && !login.hasCertificate) return 'sasl_mechanism: external needs a client certificate';
  if (mechanism !== 'plain') return undefined;
  if (login.username === undefined) return 'sasl_mechanism: plain needs a username';
  if (login.secure || settings.allow_insecure_plain || isLoopback(login.host)) return undefined;
  return 'the password would cross the network in clear text; use amqps://, or set allow_insecure_plain: true';
}
