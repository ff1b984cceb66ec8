import { readPlainCredentials, type SaslCredentials } from '../amqp/client.ts';
import { decodeTable, type Fields } from './codec.ts';
import { Fault } from './fault.ts';

const MIN_FRAME_BYTES = 4096;

export const START = {
  versionMajor: 0,
  versionMinor: 9,
  serverProperties: {
    product: 'edgebridge',
    capabilities: {
      publisher_confirms: true,
      'basic.nack': true,
      consumer_cancel_notify: true,
      authentication_failure_close: true,
      per_consumer_qos: true,
    },
  },
  mechanisms: Buffer.from('PLAIN AMQPLAIN EXTERNAL ANONYMOUS'),
  locales: Buffer.from('en_US'),
};

/** What the server proposes. The heartbeat is in seconds. */
export const TUNING = { channelMax: 2047, frameMax: 131_072, heartbeat: 60 };

export type Tuning = typeof TUNING;

export function readCredentials({ mechanism, response }: Fields): SaslCredentials {
  if (mechanism === 'PLAIN') return readPlainCredentials(response);
  if (mechanism === 'EXTERNAL' || mechanism === 'ANONYMOUS') return {};
  if (mechanism !== 'AMQPLAIN') throw new Fault('COMMAND_INVALID', `unknown mechanism "${mechanism}"`);
  const { LOGIN, PASSWORD } = decodeTable(response);
  return { username: String(LOGIN), password: Buffer.from(String(PASSWORD)) };
}

/** A limit of 0 means that the client sets none. */
export function readTuning({ channelMax, frameMax, heartbeat }: Fields): Tuning {
  if (frameMax !== 0 && (frameMax < MIN_FRAME_BYTES || frameMax > TUNING.frameMax)) {
    throw new Fault('NOT_ALLOWED', `frame_max must be from ${MIN_FRAME_BYTES} to ${TUNING.frameMax}`);
  }
  return {
    channelMax: Math.min(channelMax || TUNING.channelMax, TUNING.channelMax),
    frameMax: frameMax || TUNING.frameMax,
    heartbeat,
  };
}

export function checkVirtualHost({ virtualHost }: Fields): void {
  if (virtualHost !== '/' && virtualHost !== '') {
    throw new Fault('NOT_ALLOWED', `no virtual host "${virtualHost}": only "/" exists`);
  }
}
