import type { PartKind } from '../connectors/spec.ts';
import type { Pending } from '../core/contracts.ts';
import type { LinkState } from '../core/link.ts';
import type { Message } from '../core/message.ts';
import type { RedriveResult } from '../core/redrive-result.ts';
import type { RouteExplanation } from '../pipeline/explain.ts';
import type { RouteConfig } from '../pipeline/model.ts';

export interface PartStatus {
  kind: PartKind;
  id: string;
  transport: string;
  state: LinkState;
  cause: string | undefined;
  /** Messages in a sender's outbox, or held for it in memory. */
  backlog: number | undefined;
}

export interface PipelineControl {
  parts(): PartStatus[];
  routes(): readonly RouteConfig[];
  explain(message: Message): RouteExplanation[];
  /** Hands a message to a route as its receiver would. Throws OperatorError if there is no such route. */
  inject(routeId: string, message: Message): Pending;
  /** Sends dead letters again, and deletes each only once it has been delivered. */
  redrive(ids: readonly string[]): Promise<RedriveResult>;
}
