import { readFileSync } from 'node:fs';
import type { Browser, Page } from 'playwright-core';
import { afterAll, beforeAll, expect } from 'vitest';
import { launchBrowser } from '../../support/browser.ts';
import { type Loose, shippedConfig, startGateway } from '../../support/gateway.ts';
import { connectMqtt } from '../../support/mqtt.ts';
import { cleanUp } from '../../support/scratch.ts';
import { waitFor } from '../../support/wait.ts';

/** Would make an element, and an error, if it were ever taken for markup. */
export const MARKUP = '<img src=x onerror=alert(1)>';

let browser: Browser;
beforeAll(async () => {
  browser = await launchBrowser();
});
afterAll(() => browser.close());

/** A page in a fresh profile. A script error, a breach of the CSP or injected markup fails the test. */
export async function newPage(options: Parameters<Browser['newContext']>[0] = {}) {
  const context = await browser.newContext({ locale: 'en-GB', ...options });
  cleanUp(() => context.close());
  return watch(await context.newPage());
}

/** Another tab with the same cookies, watched in the same way. */
export async function newTab(beside: Page) {
  return watch(await beside.context().newPage());
}

function watch(page: Page) {
  const faults: string[] = [];
  page.on('pageerror', (error) => faults.push(String(error.stack)));
  page.on('console', (line) => {
    if (line.type() === 'error' && !line.text().startsWith('Failed to load resource')) faults.push(line.text());
  });
  cleanUp(async () => {
    const injected = page.isClosed() ? 0 : await page.locator('img[src="x"]').count();
    expect([injected, faults]).toEqual([0, []]);
  });
  return page;
}

export async function logIn(page: Page, secret: string) {
  await page.getByLabel('Admin key or one-time code').fill(secret);
  await page.keyboard.press('Enter');
}

export async function openConsole(place: string, config: Loose = shippedConfig(), options = {}) {
  const gateway = await startGateway(config);
  const device = await connectMqtt(gateway.mqttPort, { clientId: 'probe' });
  const publish = (topic: string, payload: string | Buffer, retain = false) =>
    device.publishAsync(topic, payload, { qos: 1, retain });
  const page = await newPage(options);
  await page.goto(`${gateway.url}/#/${place}`);
  await logIn(page, gateway.adminKey);
  await page.locator('.session').getByText('Connected').waitFor();
  return { gateway, page, publish };
}

export const button = (page: Page, name: string) => page.getByRole('button', { name, exact: true });

/** Presses a dialog's button, and waits for the dialog to go. */
export async function confirm(page: Page, name: string) {
  const pressed = await page.getByRole('dialog').getByRole('button', { name, exact: true }).elementHandle();
  await pressed?.click();
  await pressed?.waitForElementState('hidden');
}

export async function download(page: Page, name: string) {
  const [file] = await Promise.all([page.waitForEvent('download'), page.getByRole('link', { name }).click()]);
  return readFileSync(await file.path());
}

/** Gives a file to the chooser that this button opens. */
export async function choose(page: Page, name: string, buffer: Buffer) {
  const [chooser] = await Promise.all([page.waitForEvent('filechooser'), button(page, name).click()]);
  await chooser.setFiles({ name: 'chosen', mimeType: '', buffer });
}

/** Waits until the chart's line is in this many separate stretches, by looking at its pixels. */
export function chartStretches(page: Page, count: number) {
  const stretches = () =>
    page.locator('canvas').evaluate((canvas: HTMLCanvasElement) => {
      const { data, width } = (canvas.getContext('2d') as CanvasRenderingContext2D).getImageData(
        0,
        0,
        canvas.width,
        canvas.height,
      );
      const columns = Array(width).fill(' ');
      for (let at = 0; at < data.length; at += 4)
        if (data[at + 3] > 200 && data[at + 1] - data[at] > 80) columns[(at / 4) % width] = 'x';
      return columns.join('').match(/x+/g)?.length ?? 0;
    });
  return waitFor(async () => (await stretches()) === count, `${count} stretches of line`);
}
