// How two gateways know each other over MQTT 5. Other brokers and clients ignore it.

/**
 * A user property of CONNECT and of the CONNACK that answers it. A gateway's broker then stamps what it sends to that
 * client, and takes its batches.
 */
export const GREETING: Readonly<Record<string, string>> = { edgebridge: '1' };

export function hasGreeting(properties: { userProperties?: Record<string, unknown> } | undefined): boolean {
  return properties?.userProperties?.edgebridge === GREETING.edgebridge;
}

/** Where a batch is published. No subscriber sees it. */
export const BATCH_TOPIC = '$batch';
