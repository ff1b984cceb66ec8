import type { Locator, Page } from 'playwright-core';
import { expect, test, vi } from 'vitest';
import { cleanUp } from '../../support/scratch.ts';
import { TcpProxy } from '../../support/tcp-proxy.ts';
import { waitFor } from '../../support/wait.ts';
import { button, logIn, newPage, newTab } from './console.ts';
import { type Errand, type Step, startSite } from './errands.ts';

// Each test visits many pages.
vi.setConfig({ testTimeout: 360_000 });

const PHONE = { width: 360, height: 720 };
const LOST = 'The connection to the gateway is lost';
const UNSURE = /this may or may not have been done/;

async function linkTo(port: number) {
  const link = await TcpProxy.start(port);
  cleanUp(() => link.close());
  return Object.assign(link, { url: `http://127.0.0.1:${link.port}` });
}

/** Gives the focus to an element and activates it, or not. */
type Hand = (target: Locator, activate: boolean) => Promise<void>;

const doubleClick: Hand = (target) => target.dblclick({ delay: 30 });

const keyboard: Hand = async (target, activate) => {
  await waitFor(() => target.isEnabled());
  const [keys, element] = [target.page().keyboard, await target.elementHandle()];
  for (let tabs = 0; !(await element?.evaluate((one) => one === document.activeElement)); tabs++) {
    if (tabs === 60) throw new Error(`Tab does not reach ${target}`);
    await keys.press('Tab');
  }
  if (!activate) return;
  // The second is what a held key sends.
  await keys.down('Enter');
  await keys.down('Enter');
  await keys.up('Enter');
};

async function take(page: Page, hand: Hand, steps: Step[]) {
  // Whatever is behind the newest dialog is out of reach.
  const scope = page.locator('body:not(:has(dialog)), dialog').last();
  const named = (name: string) => scope.getByRole('button', { name, exact: true }).first();
  for (const step of steps) {
    if (typeof step === 'string') await hand(named(step), true);
    else if ('file' in step) {
      const [chooser] = await Promise.all([page.waitForEvent('filechooser'), hand(named(step.button), true)]);
      await chooser.setFiles({ name: 'chosen', mimeType: '', buffer: step.file });
    } else {
      await hand(scope.getByLabel(step.field, { exact: true }), false);
      await page.keyboard.press('Control+Home');
      await page.keyboard.type(step.text);
    }
  }
}

/** Goes as far as the last button, and gives the step that presses it. */
async function prepare(page: Page, url: string, hand: Hand, { place, steps }: Errand) {
  await page.goto(`${url}/#/${place}`);
  await take(page, hand, steps.slice(0, -1));
  const last = steps.at(-1) as string;
  await waitFor(() => button(page, last).last().isEnabled(), `${last} to be offered`);
  return () => take(page, hand, [last]);
}

const happens = (name: string, { times }: Errand, count = 1) =>
  waitFor(async () => Number(await times()) === count, `${name} to take effect ${count} times`);

/** A toast behind a dialog is in the page, but cannot be read. */
async function reads(page: Page, text: RegExp, timeout?: number) {
  await page.locator('body:not(:has(dialog)), dialog').last().getByText(text).first().waitFor({ timeout });
}

const widest = (page: Page) =>
  page.evaluate(`Math.max(...[...document.querySelectorAll('html, main, dialog')].map((one) => one.scrollWidth))`);

test('every page works by keyboard on a phone with a slow link, and a second tab that is behind does no harm', async () => {
  const { gateway, errands, publish } = await startSite();
  const [slow, behind] = [await linkTo(gateway.port('http')), await linkTo(gateway.port('http'))];
  slow.delay = 20;
  const phone = await newPage({ viewport: PHONE });
  const other = await newTab(phone);
  await other.setViewportSize({ width: 900, height: 720 });

  await other.goto(`${behind.url}/#/fleet`);
  await phone.goto(`${slow.url}/#/fleet`);
  await phone.getByLabel('Admin key').waitFor();
  await phone.keyboard.type(`${gateway.adminKey}\n`);
  await publish('fleet/barn/status', '{"online":false}', true);
  await publish('fleet/mill/status', '{"online":true,"health":"ok"}', true);
  await take(phone, keyboard, ['Need attention']);
  await phone.getByRole('row', { name: /mill/ }).waitFor({ state: 'detached' });
  await other.getByText('1 of 2 sites online').waitFor();
  expect(await widest(phone)).toBeLessThanOrEqual(PHONE.width);

  for (const [name, arrange] of Object.entries(errands)) {
    const errand = await arrange();
    for (const tab of [phone, other]) await tab.evaluate(`location.hash = '/fleet'`);
    for (const tab of [phone, other]) await tab.getByLabel('Find a site').waitFor();
    const [first, second] = await Promise.all([
      prepare(phone, slow.url, keyboard, errand),
      prepare(other, behind.url, doubleClick, errand),
    ]);
    expect(await widest(phone), name).toBeLessThanOrEqual(PHONE.width);
    expect(await widest(other), name).toBeLessThanOrEqual(900);
    // A wall refuses to send late, which alerts.test.ts shows.
    if (!errand.addsUp) behind.freeze();
    if (!errand.addsUp) await second();
    await first();
    await happens(name, errand);
    behind.restore();
    // The gateway takes the same command within a second for a double tap.
    if (name === 'Wall') await other.waitForTimeout(1000);
    if (errand.addsUp) await second();
    await reads(other, errand.second);
    await happens(name, errand, errand.addsUp ? 2 : 1);
  }

  await take(other, doubleClick, ['Log out']);
  await phone.getByLabel('Admin key').waitFor();
  await phone.keyboard.type(`${gateway.adminKey}\n`);
  await other.getByRole('heading', { name: 'System', exact: true }).waitFor();
});

test.each([
  ['Live, History, Boards, Wall, Alerts, Flow, Devices'],
  ['Dead letters, Queues, Config, Variables, System, Updates, Restore'],
])('%s: each tells of a frozen link and a gateway that dies in mid-action, recovers, and acts once', async (names) => {
  const { gateway, errands, installer } = await startSite();
  const links: TcpProxy[] = [];
  const first = await newPage({ viewport: { width: 900, height: 600 } });
  const fleet = await linkTo(gateway.port('http'));
  await first.goto(`${fleet.url}/#/fleet`);
  await logIn(first, gateway.adminKey);
  await first.getByText('No site has reported yet').waitFor();
  fleet.freeze();
  links.push(fleet);

  /** The request goes through, and nothing comes back. */
  async function loseAnswer(page: Page, write: RegExp) {
    const link = await linkTo(gateway.port('http'));
    links.push(link);
    const writes: string[] = [];
    await page.route('**/api/**', (route) => {
      const request = `${route.request().method()} ${route.request().url()}`;
      if (write.test(request) && !request.includes('validate') && writes.push(request) === 1) link.freeze('server');
      return route.continue();
    });
    return { url: link.url, writes };
  }

  const stranger = await newPage();
  const login = await loseAnswer(stranger, /^POST .*session/);
  await stranger.goto(login.url);
  await stranger.getByLabel('Admin key').fill(gateway.adminKey);
  await take(stranger, doubleClick, ['Log in']);

  const told = [reads(stranger, UNSURE, 0)];

  const tabs = [];
  for (const name of names.split(', ')) {
    const [errand, page] = [await errands[name](), await newTab(first)];
    const { url, writes } = await loseAnswer(page, errand.write);
    const commit = await prepare(page, url, doubleClick, errand);
    await commit();
    // On a slow machine it may give up waiting before the gateway dies.
    told.push(reads(page, UNSURE, 0));
    await happens(name, errand);
    if (name === 'Updates') (await installer.takeRequest(gateway.stateDir)).report('installing', { percent: 10 });
    tabs.push({ name, errand, page, writes, commit });
  }
  const pages = [first, ...tabs.map(({ page }) => page)];
  for (const page of pages) await page.getByText(LOST).waitFor();

  await gateway.kill();
  for (const link of links) link.cut();
  await Promise.all(told);
  await gateway.start();
  for (const link of links) link.restore();
  for (const page of pages) await page.getByText(LOST).waitFor({ state: 'detached' });

  await take(stranger, doubleClick, ['Log in']);
  await stranger.getByRole('link', { name: 'Config' }).waitFor();
  expect(login.writes).toHaveLength(2);
  for (const { name, errand, page, writes, commit } of tabs) {
    expect(writes, name).toHaveLength(1);
    // Whoever is not sure presses again, where the dialog is still open.
    if (await page.getByRole('dialog').count()) {
      await commit();
      await page.getByRole('dialog').getByText(UNSURE).waitFor({ state: 'detached' });
      await page.getByText('Waiting…').waitFor({ state: 'detached' });
    }
    expect(Number(await errand.times()), name).toBe(1);
    await page.close();
  }
});
