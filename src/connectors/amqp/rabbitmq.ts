/**
 * RabbitMQ answers a message that is too large by closing the channel or session, in both protocol versions. This is
 * the limit that its reason names, or Infinity for any other reason.
 */
export function sizeLimitIn(reason: string): number {
  return Number(/is larger than (?:configured )?max size (\d+)/.exec(reason)?.[1] ?? Number.POSITIVE_INFINITY);
}

/** Whether a reason for closing a channel is that this routing key is forbidden. The broker cuts reasons at 255 bytes. */
export function refusesRoutingKey(reason: string, routingKey: string): boolean {
  const [, key, end] = /access to topic '(.*?)(' in exchange '|\.\.\."?$)/s.exec(reason) ?? [];
  if (key === undefined) return false;
  return end?.startsWith('.') ? `${routingKey}' in exchange '`.startsWith(key) : routingKey === key;
}
