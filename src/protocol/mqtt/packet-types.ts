// The high four bits of a packet's first byte.
export const CONNECT = 1;
export const CONNACK = 2;
export const PUBLISH = 3;
export const PUBACK = 4;
export const PUBREC = 5;
export const PUBREL = 6;
export const PUBCOMP = 7;
export const SUBACK = 9;
export const PINGREQ = 12;
export const PINGRESP = 13;

/** Reason codes from here up are failures, and it is the only failure that MQTT 3.1.1 has in a SUBACK. */
export const FAILURE = 0x80;
