import { readFile } from 'node:fs/promises';
import { type Command, InvalidArgumentError, Option } from 'commander';
import { usualConfigFile } from '../app/locations.ts';
import { printable } from '../core/display.ts';
import { describeError, OperatorError } from '../core/errors.ts';
import { Message, type QoS } from '../core/message.ts';
import { type DeliveryExplanation, explain, type RouteExplanation } from '../pipeline/explain.ts';
import { loadSteps } from '../pipeline/steps/load.ts';
import type { StepExplanation } from '../pipeline/steps/trace.ts';
import { loadWithoutSecrets } from './config-file.ts';
import { JSON_FLAG, print } from './output.ts';

interface Options {
  config: string;
  topic: string;
  payload?: string;
  payloadFile?: string;
  from?: string;
  header?: [string, string][];
  qos: string;
  retained?: boolean;
  json?: boolean;
}

function addHeader(text: string, headers: [string, string][] = []): [string, string][] {
  const split = text.indexOf('=');
  if (split < 1) throw new InvalidArgumentError('expected NAME=VALUE');
  return [...headers, [text.slice(0, split), text.slice(split + 1)]];
}

async function payloadOf({ payload = '', payloadFile }: Options): Promise<Buffer> {
  if (payloadFile === undefined) return Buffer.from(payload);
  return readFile(payloadFile).catch((error) => {
    throw new OperatorError(`--payload-file: ${describeError(error)}`, { exitCode: 2 });
  });
}

function renderStep({ step, type, summary, count, messages, remark, problem }: StepExplanation): string[] {
  const lines = [
    ...messages.map(({ subject, payload, encoding }) => `${subject} ${encoding ? `${encoding}:` : ''}${payload}`),
    count > messages.length && `and ${count - messages.length} more, which are not followed here`,
    problem && `fails: ${problem}`,
    remark && `(${remark})`,
  ];
  return [`  step ${step}, ${type} ${summary}`, ...lines.filter(Boolean).map((line) => `      ${line}`)];
}

function renderDelivery(delivery: DeliveryExplanation): string {
  const { binding_id, sender_id, label, transport, address, through_outbox, problem } = delivery;
  const outbox = through_outbox ? ', through its outbox' : '';
  if (label === undefined)
    return `  -> ${sender_id} by ${binding_id} (${problem ? `rejected: ${problem}` : `${transport} ${address}`.trim()}${outbox})`;
  if (problem) return `  -> ${label}, rejected: ${problem}`;
  return `  -> ${label}${label.endsWith(` ${address}`) || !address ? '' : ` ${address}`}${outbox}`;
}

function render({
  route_id,
  flow,
  after,
  reason,
  received,
  steps = [],
  rules,
  deliveries,
}: RouteExplanation): string[] {
  const name = flow ? `flow ${flow.number} (from ${flow.from})` : `route ${route_id}`;
  return [
    `${after ? `then, as ${after.subject}, ` : ''}${name}: ${received ? reason : `not reached: ${reason}`}`,
    ...steps.flatMap(renderStep),
    ...rules.map((rule) => `  ${rule.chosen ? '*' : ' '} rule ${rule.rule} (${rule.binding_id}): ${rule.reason}`),
    ...deliveries.map(renderDelivery),
  ];
}

export function register(program: Command): void {
  program
    .command('explain')
    .description('show where a message would go, what each step makes of it, and why other routes would not take it')
    .requiredOption('--topic <topic>', 'the topic of the message')
    .option('--payload <text>', 'its payload')
    .addOption(new Option('--payload-file <file>', 'its payload, from a file').conflicts('payload'))
    .option('--from <receiver>', 'the receiver that it comes to, if not by MQTT')
    .option('--header <name=value>', 'one of its headers (repeatable)', addHeader)
    .addOption(new Option('--qos <qos>', 'its QoS').choices(['0', '1', '2']).default('1'))
    .option('--retained', 'it is retained')
    .option('--config <file>', 'the config file', usualConfigFile())
    .option(...JSON_FLAG)
    .action(async (options: Options) => {
      const message = new Message({
        subject: options.topic,
        payload: await payloadOf(options),
        headers: Object.fromEntries(options.header ?? []),
        qos: Number(options.qos) as QoS,
        retained: options.retained,
      });
      const { routing, receivers, senders, unread } = await loadWithoutSecrets(options.config);
      await loadSteps(routing);
      const routes = explain(routing, message, { receivers, senders, from: options.from });
      const lines = [
        ...(routes.length > 0 ? routes.flatMap(render) : ['the config has no routes']),
        ...unread.map((cause) => `note: ${cause}, so its name stands in for it`),
      ];
      print(options, { routes, unread }, () => lines.map(printable).join('\n'));
    });
}
