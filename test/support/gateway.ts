import { type GatewayOptions, GatewayProcess, type Loose } from './gateway-process.ts';
import { cleanUp, scratchDir } from './scratch.ts';

export * from './gateway-process.ts';

/** A gateway that has not started yet, so that files can be put beside its config. It is killed after the test. */
export function prepareGateway(config: Loose | string, options: GatewayOptions & { directory?: string } = {}) {
  const gateway = new GatewayProcess(options.directory ?? scratchDir(), config, options);
  cleanUp(() => gateway.kill());
  return gateway;
}

export function startGateway(config: Loose | string, options: GatewayOptions & { directory?: string } = {}) {
  return prepareGateway(config, options).start();
}
