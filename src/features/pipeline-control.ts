import type { PartKind } from '../connectors/spec.ts';
import type { Pending } from '../core/contracts.ts';
import type { LinkState } from '../core/link.ts';
import type { Message } from '../core/message.ts';
import type { RedriveResult } from '../core/redrive-result.ts';
import type { SideChannel } from '../core/side-channel.ts';
import type { StrandedBacklog } from '../pipeline/destinations.ts';
import type { RouteExplanation } from '../pipeline/explain.ts';
import type { RouteConfig } from '../pipeline/model.ts';
import type { OutboxFill } from '../pipeline/outbox.ts';
import type { OverflowRecord } from '../pipeline/overflow.ts';

export interface PartStatus {
  kind: PartKind;
  id: string;
  transport: string;
  state: LinkState;
  cause: string | undefined;
  /** Messages that wait for a sender: in its outbox, in memory, and as the dead letters of an outage. */
  backlog: number | undefined;
  /** Only for a sender that has an outbox. */
  outbox: OutboxFill | undefined;
  overflow: OverflowRecord | undefined;
}

export interface PipelineControl {
  parts(): PartStatus[];
  /** Of an MQTT session. A reload that changes the session makes another, which is here from `afterCommit` on. */
  sideChannel(sessionId: string): SideChannel | undefined;
  routes(): readonly RouteConfig[];
  /** `from` is the receiver that it comes to, if not by MQTT. Throws OperatorError if it could not arrive. */
  explain(message: Message, from?: string): RouteExplanation[];
  /** Hands a message to a route as its receiver would. Throws OperatorError if there is no such route. */
  inject(routeId: string, message: Message): Pending;
  /** As `inject`, to some of the route's bindings. What an outbox cannot take is sent from memory. */
  warn(routeId: string, bindingIds: readonly string[], message: Message): Pending;
  /** Sends a message to one binding now, past its outbox, and rejects with the cause if that fails. */
  tryOut(routeId: string, bindingId: string, message: Message): Promise<void>;
  /** Sends dead letters again, and deletes each only once it has been delivered. */
  redrive(ids: readonly string[], toRoute?: string): Promise<RedriveResult>;
  stranded(): StrandedBacklog[];
  /** Makes dead letters of the outbox of a sender that is gone. Rejects with OperatorError if there is none. */
  abandon(senderId: string): Promise<number>;
  /** Clears the health causes that only record the past. */
  dismiss(): Promise<void>;
}
