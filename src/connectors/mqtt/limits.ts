/** Also the highest packet id of a publish, so a later run knows every id that this one can have left unfinished. */
export const MAX_IN_FLIGHT = 5000;
/** How much is read ahead of a full window. Brokers overrun the window, and QoS 0 has none. */
export const READ_AHEAD_BYTES: number = 8 * 1024 * 1024;
