// Takes the picture of the dashboard for the docs, from a real run. It needs `chromium` on the PATH.
// For pictures of every view, run the dashboard's trials with `SCREENSHOTS=FOLDER`.
import { join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { chromium } from 'playwright-core';
import sharp from 'sharp';
import { root } from './setup.js';

await import('./build.js');
const { programPath } = await import('../dist/test/support/basics.js');
const { onCleanup, withCleanup } = await import('../dist/test/support/cleanup.js');
const { startRun } = await import('../dist/test/support/run.js');

const PICTURE = join(root, 'docs/images/dashboard.png');
const WIDTH = 1440;
/** Long enough to fill the charts. */
const WATCH_MS = 60_000;

await withCleanup(async () => {
  const browser = await chromium.launch({ executablePath: programPath('chromium') });
  onCleanup(() => browser.close());
  const env = { HOLD_MS: '4000', WINDOW_MS: '4000' };
  const run = await startRun('examples/cold-room/topology.ts', ['--simulate'], { env });
  const page = await browser.newPage({ viewport: { width: WIDTH, height: 900 }, deviceScaleFactor: 2 });
  page.on('pageerror', console.error);
  await page.goto(run.httpUrl);
  await sleep(WATCH_MS);

  const { y, height } = await page.locator('section:has(#graph)').boundingBox();
  const clip = { x: 0, y: 0, width: WIDTH, height: y + height + 12 };
  const picture = await page.screenshot({ fullPage: true, clip });
  const { size } = await sharp(picture).png({ palette: true, dither: 0 }).toFile(PICTURE);
  console.log(`${PICTURE}: ${Math.round(size / 1000)} kB`);
});
