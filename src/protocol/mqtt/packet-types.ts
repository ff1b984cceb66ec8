// The high four bits of a packet's first byte.
export const CONNECT = 1;
export const CONNACK = 2;
export const PUBLISH = 3;
export const PUBACK = 4;
export const PUBREC = 5;
export const PUBREL = 6;
export const PUBCOMP = 7;
export const SUBSCRIBE = 8;
export const SUBACK = 9;
export const UNSUBSCRIBE = 10;
export const UNSUBACK = 11;
export const PINGREQ = 12;
export const PINGRESP = 13;
export const DISCONNECT = 14;

/** The low four bits, which are fixed for every type but PUBLISH. */
export const reservedFlags = (type: number): number =>
  type === PUBREL || type === SUBSCRIBE || type === UNSUBSCRIBE ? 2 : 0;

/** Reason codes from here up are failures, and it is the only failure that MQTT 3.1.1 has in a SUBACK. */
export const FAILURE = 0x80;
