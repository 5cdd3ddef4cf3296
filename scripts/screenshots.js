// Takes the picture of the dashboard for the docs, from a real run. It needs `chromium` on the PATH.
// Given a folder, it instead fills that with whole pages of `stats` and `camera`: wide and narrow, light and dark.
import { mkdirSync } from 'node:fs';
import { dirname, join } from 'node:path';
import { setTimeout as sleep } from 'node:timers/promises';
import { chromium } from 'playwright-core';
import sharp from 'sharp';
import { root } from './setup.js';

await import('./build.js');
const { programPath } = await import('../dist/test/support/basics.js');
const { onCleanup, withCleanup } = await import('../dist/test/support/cleanup.js');
const { startRun } = await import('../dist/test/support/run.js');

const WARM_UP_MS = 8_000;
const HISTORY_MS = 30_000;
const VIEWPORTS = { wide: { width: 1440, height: 900 }, narrow: { width: 390, height: 844 } };

/** Gives `use` a page that has watched the topology for long enough to fill its charts. */
function watching(topology, use) {
  return withCleanup(async () => {
    const browser = await chromium.launch({ executablePath: programPath('chromium') });
    onCleanup(() => browser.close());
    const run = await startRun(topology, ['--simulate']);
    await sleep(WARM_UP_MS);
    const page = await browser.newPage({ viewport: VIEWPORTS.wide, deviceScaleFactor: 2 });
    page.on('pageerror', console.error);
    await page.goto(run.httpUrl);
    await sleep(HISTORY_MS);
    await use(page);
  });
}

async function save(picture, path) {
  mkdirSync(dirname(path), { recursive: true });
  const { size } = await sharp(picture).png({ palette: true, dither: 0 }).toFile(path);
  console.log(`${path}: ${Math.round(size / 1000)} kB`);
}

async function saveForDocs(page) {
  const { y, height } = await page.locator('section:has(#journey)').boundingBox();
  const clip = { x: 0, y: 0, width: VIEWPORTS.wide.width, height: y + height + 12 };
  await save(await page.screenshot({ fullPage: true, clip }), join(root, 'docs/images/dashboard.png'));
}

async function saveAll(page, prefix) {
  for (const [name, viewport] of Object.entries(VIEWPORTS)) {
    await page.setViewportSize(viewport);
    for (const colorScheme of ['light', 'dark']) {
      await page.emulateMedia({ colorScheme });
      await sleep(500);
      await save(await page.screenshot({ fullPage: true }), `${prefix}-${name}-${colorScheme}.png`);
    }
  }
}

const [folder] = process.argv.slice(2);
if (!folder) await watching('stats', saveForDocs);
for (const name of folder ? ['stats', 'camera'] : []) {
  await watching(name, (page) => saveAll(page, join(folder, name)));
}
