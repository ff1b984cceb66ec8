import { generate } from 'mqtt-packet';
import type { Refusal } from '../../core/refusal.ts';
import { GREETING, hasGreeting } from '../../protocol/gateway/greeting.ts';
import { CONNACK } from '../../protocol/mqtt/packet-types.ts';
import { reasonCodeOf, returnCodeOf } from '../../protocol/mqtt/reason-codes.ts';
import type { ConnectRequest, ConnectTerms } from '../mqtt/handshake.ts';

export function version3Connack(returnCode: number, sessionPresent = false): Buffer {
  return Buffer.of(CONNACK << 4, 2, Number(sessionPresent), returnCode);
}

export function refusalOf(version: number, refusal: Refusal): Buffer {
  return version === 5
    ? Buffer.of(CONNACK << 4, 3, 0, reasonCodeOf(refusal), 0)
    : version3Connack(returnCodeOf(refusal));
}

export function acceptance(request: ConnectRequest, terms: ConnectTerms): Buffer {
  // MQTT 3.1 has no such flag.
  if (request.version < 5) return version3Connack(0, terms.sessionPresent && request.version > 3);
  const { sessionPresent, keepaliveSeconds, sessionExpirySeconds, ...limits } = terms;
  const properties = {
    sharedSubscriptionAvailable: true,
    ...limits,
    ...(hasGreeting(request.properties) && { userProperties: GREETING }),
    ...(request.idAssigned && { assignedClientIdentifier: request.clientId }),
    ...(keepaliveSeconds !== request.keepaliveSeconds && { serverKeepAlive: keepaliveSeconds }),
    ...(sessionExpirySeconds !== request.sessionExpirySeconds && { sessionExpiryInterval: sessionExpirySeconds }),
  };
  return generate({ cmd: 'connack', reasonCode: 0, sessionPresent, properties }, { protocolVersion: 5 });
}
