import type { IConnectPacket } from 'mqtt-packet';
import type { Refusal } from '../../core/refusal.ts';

/** A CONNECT that is well formed. */
export interface ConnectRequest {
  /** The protocol level: 3 is MQTT 3.1, and 4 is 3.1.1. */
  readonly version: number;
  /** A Mosquitto bridge before MQTT 5, which expects No Local and Retain As Published without asking. */
  readonly bridge: boolean;
  readonly clientId: string;
  /** The client gave no id, so one was made for it. */
  readonly idAssigned: boolean;
  readonly cleanStart: boolean;
  readonly keepaliveSeconds: number;
  readonly sessionExpirySeconds: number;
  readonly username: string | undefined;
  readonly password: Buffer | undefined;
  readonly will: IConnectPacket['will'];
  readonly properties: NonNullable<IConnectPacket['properties']>;
}

/** A CONNECT that is not. */
export interface BadConnect {
  readonly refusal: Refusal;
  /** Absent where the protocol has no answer but to hang up. */
  readonly connack: Buffer | undefined;
}

/** What a client is admitted on. */
export interface ConnectTerms {
  readonly sessionPresent: boolean;
  readonly keepaliveSeconds: number;
  readonly sessionExpirySeconds: number;
  readonly maximumPacketSize: number;
  readonly receiveMaximum: number;
  readonly topicAliasMaximum: number;
}

/** From CONNECT to CONNACK. */
export interface Handshake {
  /** `packet` is one whole CONNECT, whose fixed header ends at `body`. It may be changed. */
  read(packet: Buffer, body: number): Promise<ConnectRequest | BadConnect>;
  accept(request: ConnectRequest, terms: ConnectTerms): Buffer;
  refuse(request: ConnectRequest, refusal: Refusal): Buffer;
}
