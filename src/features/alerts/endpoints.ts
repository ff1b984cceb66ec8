import { steadyNow } from '../../core/clock.ts';
import { ADMIN } from '../../http/api-paths.ts';
import { type Endpoint, HttpError, type Reply, type Request } from '../../http/endpoint.ts';
import { schemasIn, validated } from '../../http/validated.ts';
import type { Engine } from './engine.ts';
import type { Notifier } from './notifier.ts';
import type { Rule } from './rule.ts';
import type { RuleView } from './shapes.ts';
import { beginningOf, type Episode, type Track } from './track.ts';
import { describeRule } from './wording.ts';

const ALERTS = `${ADMIN}/alerts`;

const schemas = schemasIn(() => import('./schemas.ts'));

type Firing = Track & { episode: Required<Episode> };

function ruleViews(engine: Engine, notifier: Notifier): RuleView[] {
  const views = new Map<Rule, RuleView>();
  for (const rule of engine.rules.values()) {
    const { id, topic, repeat } = rule.config;

    views.set(rule, {
      id,
      topic,
      when: describeRule(rule),
      repeats: repeat !== undefined,
      to: notifier.labelsOf(id),
      subjects: 0,
    });
  }
  for (const { rule, subject, hasRead, idle } of engine.subjects.tracks()) {
    const view = views.get(rule) as RuleView;
    if (hasRead || !idle) view.subjects++;
    else view.unreadable ??= subject;
  }
  return [...views.values()];
}

export function alertEndpoints(engine: Engine, notifier: Notifier): Endpoint[] {
  function ruleOf({ params }: Request): Rule {
    const rule = engine.rules.get(params.id ?? '');
    if (!rule) throw new HttpError(404, 'there is no such alert');
    return rule;
  }

  function firingTrack(request: Request, { subject, since }: { subject: string; since?: number | undefined }): Firing {
    const rule = ruleOf(request);
    const track = [...engine.episodes.firing].find((one) => one.rule === rule && one.subject === subject) as Firing;
    if (!track) throw new HttpError(409, 'this alert is not firing now');
    if (since !== undefined && since !== beginningOf(track.episode))
      throw new HttpError(409, 'this alert has resolved and fired again meanwhile');
    return track;
  }

  async function noted(track: Firing, event: 'acknowledged' | 'snoozed', by: string): Promise<Reply> {
    const view = engine.episodes.view(track);
    engine.episodes.changed(track);
    notifier.log.add({ alert: view.alert, subject: view.subject, event, message: `${view.message} (from ${by})` });
    await notifier.log.stored();
    return { json: view };
  }

  return [
    {
      method: 'GET',
      path: ALERTS,
      access: 'admin',
      summary: 'The alerts that are firing now, newest first.',
      handle: () => ({ json: { alerts: engine.firing() } }),
    },
    {
      method: 'GET',
      path: `${ALERTS}/rules`,
      access: 'admin',
      summary: 'The alerts of the config, and how many subjects each one watches.',
      handle: () => ({ json: { rules: ruleViews(engine, notifier) } }),
    },
    validated({
      method: 'GET',
      path: `${ALERTS}/log`,
      access: 'admin',
      summary: 'The latest changes of alerts, newest first.',
      schemas: schemas('readLog'),
      handle: async ({ query }) => ({ json: { log: await notifier.log.latest(query.limit) } }),
    }),
    validated({
      method: 'POST',
      path: `${ALERTS}/{id}/acknowledge`,
      access: 'admin',
      summary: 'Ends the reminders of a firing alert. Its recovery is still sent.',
      schemas: schemas('acknowledge'),
      handle({ body }, request) {
        const track = firingTrack(request, body);
        track.episode.firing.acknowledged = true;
        return noted(track, 'acknowledged', request.remoteAddress);
      },
    }),
    validated({
      method: 'POST',
      path: `${ALERTS}/{id}/snooze`,
      access: 'admin',
      summary: 'Holds back the reminders of a firing alert for a time.',
      schemas: schemas('snooze'),
      handle({ body }, request) {
        const track = firingTrack(request, body);
        const { message, toldAt } = track.episode.firing;
        track.episode.firing = { message, toldAt, snoozedUntil: steadyNow() + body.for };
        return noted(track, 'snoozed', request.remoteAddress);
      },
    }),
    validated({
      method: 'POST',
      path: `${ALERTS}/{id}/forget`,
      access: 'admin',
      summary: 'Resolves a firing alert whose sensor is gone for good. The next reading is judged afresh.',
      schemas: schemas('acknowledge'),
      async handle({ body }, request) {
        const track = firingTrack(request, body);
        if (track.rule.kind === 'gateway') throw new HttpError(409, 'this alert resolves when its cause is gone');
        engine.forget(track);
        await notifier.log.stored();
        return { json: { forgotten: track.subject } };
      },
    }),
    {
      method: 'POST',
      path: `${ALERTS}/{id}/test`,
      access: 'admin',
      summary: "Sends a test message to each of an alert's destinations, and says what came of it.",
      handle: async (request) => ({ json: { results: await notifier.test(ruleOf(request).config) } }),
    },
  ];
}
