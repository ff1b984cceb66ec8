// What the broker's admin API takes and gives. Running code imports only the types.
import * as z from 'zod';

const object = z.strictObject;
const text = z.string();
const count = z.int();
const flag = z.boolean();
const time = z.iso.datetime();
const filters = z.array(text);

const topicRules = object({
  publish: filters.describe('Topic filters. `%u` stands for the user name and `%c` for the client id.'),
  subscribe: filters,
  deny: filters.describe('Topics that it may neither publish nor receive, whatever the other lists say.'),
});
const ruleChanges = topicRules.partial();
const version = text.describe('Changes with every change to the user.');
const seenVersion = text.optional().describe('The version that the caller saw; 409 if the user has changed since.');
const replace = flag.optional().describe('Overwrite a user of the same name.');

const user = object({ name: text, ...topicRules.shape, created_at: time, version });

const newUser = object({
  name: text,
  password: text.optional().describe('Absent: one is generated.'),
  ...ruleChanges.shape,
  replace,
}).describe('With neither `publish` nor `subscribe` the user gets `#` for both. With one, the other is empty.');

const userChanges = object({
  version: seenVersion,
  password: text.optional(),
  generate_password: flag.optional(),
  ...ruleChanges.shape,
}).describe('What is absent stays as it is.');

const addedUser = user.extend({
  password: text.optional().describe('Only if it was generated. It cannot be read again.'),
  settings: object({ host: text, port: count.optional(), tls_port: count.optional(), loopback_only: flag })
    .optional()
    .describe('What to type into a device.'),
});

const importRequest = object({
  text: text.optional().describe('A mosquitto_passwd file. Its lines may hold hashes or plain passwords.'),
  acl: text.optional().describe("Mosquitto's ACL file, which gives each user its topics."),
  passwordless: flag.optional().describe('Also add the users that only the ACL file names, to log in by certificate.'),
  ...ruleChanges.shape,
  replace,
});

const importResult = object({
  imported: z.array(text),
  skipped: z.array(text).describe('Names that were taken, and left as they were.'),
  notes: z.array(text).describe('What was left out, or works differently here.'),
});

const client = object({
  client_id: text.optional(),
  user: text.optional().describe('Absent for an anonymous client.'),
  protocol: text.describe('`mqtt`, `mqtts`, `ws`, `wss`, `amqp10` or `amqp091`.'),
  address: text,
});

const device = client.extend({
  version: text.optional().describe('`3.1`, `3.1.1` or `5`, for MQTT.'),
  connected_seconds: count,
  published: count.describe('MQTT messages published on this connection.'),
});

const session = object({
  client_id: text,
  user: text.optional(),
  connected: flag,
  subscriptions: filters,
  backlog: count,
  backlog_bytes: count,
});

const refusal = client.extend({
  cause: text,
  detail: text,
  count: count.describe('Repeats of one cause by one client share a row.'),
  last_at: time,
});

const removed = object({ removed: text });

export const listUsers = { reply: object({ users: z.array(user) }) };
export const addUser = { body: newUser, reply: addedUser };
export const changeUser = { body: userChanges, reply: addedUser };
export const importUsers = { body: importRequest, reply: importResult };
export const removeUser = { query: z.object({ version: seenVersion }), reply: removed };
export const listDevices = { reply: object({ devices: z.array(device) }) };
export const listRefusals = { reply: object({ refusals: z.array(refusal) }) };
export const listSessions = { reply: object({ sessions: z.array(session) }) };
export const removeSession = {
  query: z.object({ if_away: z.stringbool().optional().describe('409 if the client is connected.') }),
  reply: removed,
};

export type TopicRules = z.output<typeof topicRules>;
export type RuleChanges = z.output<typeof ruleChanges>;
export type UserView = z.output<typeof user>;
export type NewUser = z.output<typeof newUser>;
export type UserChanges = z.output<typeof userChanges>;
export type AddedUser = z.output<typeof addedUser>;
export type ImportRequest = z.output<typeof importRequest>;
export type ImportResult = z.output<typeof importResult>;
export type ClientView = z.output<typeof client>;
export type DeviceView = z.output<typeof device>;
export type SessionView = z.output<typeof session>;
export type RefusalView = z.output<typeof refusal>;
