export interface SideListener {
  /** Exact topics. They are taken at QoS 0, so a broker queues nothing for them but the retained message. */
  readonly topics: readonly string[];
  /** It may publish from now on. The session carries no route's messages until the result, if any, resolves. */
  connected(): Promise<void> | undefined;
  received(topic: string, payload: Buffer): void;
}

/** A feature's own use of an MQTT session, past the routes and their outboxes. It has one listener at most. */
export interface SideChannel {
  /** Why the broker refused a subscription on this connection, if it did. */
  readonly refusal: string | undefined;
  /** Subscribes now and on each connection, which brings the topics' retained messages every time. */
  listen(listener: SideListener | undefined): void;
  /** At QoS 1, resolves once the broker has acknowledged it. Rejects while the link is down. */
  retain(topic: string, payload: Buffer, qos: 0 | 1): Promise<void>;
}

/** An ability that only some sessions have. */
export interface HasSideChannel {
  readonly sideChannel: SideChannel;
}
