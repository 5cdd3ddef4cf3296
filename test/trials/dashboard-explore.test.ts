// Sensors, results, steps and dead letters on the page, in a real browser and on real runs.
import { readFileSync, writeFileSync } from 'node:fs';
import { request } from 'node:http';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { lacks, ROOT, tempDir, tempFile, until } from '../support/basics.js';
import { useChromium } from '../support/browser.js';
import { outsideClient } from '../support/mqtt-client.js';
import { patientCluster, startRun } from '../support/run.js';
import { startServe } from '../support/serve.js';

const HTML = '<img src=x onerror=alert(1)>';
const range = (length) => Array.from({ length }, (_, i) => i);

/** `check` rejects a negative value until the file `mended` exists. */
const site = (mended) => `
  import { existsSync } from 'node:fs';
  import { topology } from 'freshet';
  import { fromMqtt, kalman, senmlParse, toMqtt } from 'freshet/operators';
  import { map } from 'rxjs';

  function check(reading) {
    if (reading.value < 0 && !existsSync(${JSON.stringify(mended)}))
      throw new Error(reading.value + ' is too low for ' + JSON.stringify(reading.sensor));
    return reading;
  }

  export default topology('site', (t) => {
    const readings = t
      .source('sensors', fromMqtt('in/:device'), { on: 'edge' })
      .pipe('parse', senmlParse({ sensorField: 'device' }), { on: 'edge' })
      .pipe('check', map(check), { on: 'edge' });
    readings.sink('raw', toMqtt(), { on: 'cloud' });
    readings.keyBy((r) => r.sensor).pipe('smooth', kalman(), { on: 'cloud' }).sink('smoothed', toMqtt(), { on: 'cloud' });
  });
`;

function post(url, headers) {
  return new Promise((resolve, reject) => {
    request(url, { method: 'POST', headers }, (response) => resolve(response.resume().statusCode))
      .on('error', reject)
      .end('{}');
  });
}

describe.skipIf(lacks('chromium'))('exploring', () => {
  const open = useChromium();

  test('every sensor and field can be found, and a step shows its tuples and state', async () => {
    const run = await startRun(
      tempFile('site.ts', site('/nonexistent')),
      patientCluster([{ id: 'edge' }, { id: 'cloud' }]),
    );
    const device = await outsideClient(run.brokerUrl);
    const seven = Object.fromEntries(range(7).map((i) => [`field-${i}`, 1_000.25 + i]));
    await device.publish('in/first', { heat: 21.5 });
    for (const i of range(6)) await device.publish(`in/other-${i}`, { heat: i });
    await device.publish('in/seven', seven);
    await device.publish('in/wide', Object.fromEntries(range(230).map((i) => [`name-${1_000 + i}`, i])));
    await device.publish(`in/${HTML}`, { [HTML]: 3 });
    await device.publish('in/..', { heat: 4 });
    for (const i of range(60)) await device.publish(`in/pump-${100 + i}`, { flow: i });
    await run.until(({ sinks }) => sinks.every(({ latency }) => latency.count === 306));

    // All of them spoke before the page was opened.
    const { page, shows, view, checkLayout } = await open(run.httpUrl);
    await view('Sensors');
    await shows('header', /(?<!least )71 sensors/);
    await shows('#sensors li', /^firstheat 21.5.* ago$/);
    await shows('#sensors li', `${HTML}${HTML} 3`);
    await checkLayout('sensors');
    await page.getByRole('link', { name: 'Next page' }).click();
    await shows('#sensors li', /^wide.*and more/);

    await page.getByLabel('Search sensors').focus();
    await page.keyboard.type('SEV');
    await shows('header', /1 sensor(?!s)/);
    await page.keyboard.press('Tab');
    await page.keyboard.press('Enter');
    for (const i of range(7)) await shows('#sensor li', `field-${i}1,00${i}.25`);
    await page.getByRole('link', { name: 'field-1' }).click();
    await device.publish('in/seven', { 'field-1': 77 });
    await shows('#sensor .lines', 'field-177');
    await shows('#sensor canvas');
    await checkLayout('sensor');

    await page.goto(`${run.httpUrl}/#view=sensors&sensor=..`);
    await shows('#sensor li', 'heat4');
    await page.goto(`${run.httpUrl}/#view=sensors&sensor=wide`);
    await page.getByRole('link', { name: 'Next page' }).click();
    await shows('#sensor li', 'name-1229229');
    await page.getByLabel('Search fields').fill('1025');
    await shows('#sensor li', 'name-102525');

    await page.goto(`${run.httpUrl}/#view=step&step=parse`);
    await shows('#input code', /"topic":"in\/seven".*field-1\\":77/);
    await shows('#output code', /"sensor":"seven".*"value":77/);
    await page.goto(`${run.httpUrl}/#view=step&step=smooth`);
    await shows('#input li', /seven.*"value":77/);
    await page.getByLabel('Look up a key').fill('fir');
    await page.locator('#key-state').getByRole('link', { name: 'first' }).click();
    await shows('#key-state pre', /"key": "first".*"value"/s);
    await checkLayout('step');
    await page.getByLabel('Look up a key').fill('nobody');
    await shows('#key-state', 'This key has no state');
    await page.getByLabel('Look up a key').fill(HTML);
    await shows('#key-state pre', HTML);

    // The sink follows its first keys, and then those that are searched for.
    await view('Overview');
    await page.getByLabel('What to chart for raw').selectOption('heat');
    await shows('#results .lines', /first21.5.*other-55/);
    await page.getByLabel('Search keys').fill('pump-159');
    await until(async () => {
      await device.publish('in/pump-159', { flow: 8.5 });
      return page.locator('#results .lines', { hasText: 'pump-1598.5' }).count();
    });

    const thaw = await run.freezeNode('edge');
    await page.goto(`${run.httpUrl}/#view=sensors`);
    await shows('#sensors', 'No answer from edge');
    thaw();
    await shows('#sensors li', 'first');
    expect(await page.locator('main img').count()).toBe(0);

    // With no login, a site that points its own name at this machine is refused, even with the token.
    const authorization = `Bearer ${readFileSync(join(run.dataDir, 'site/control.token'), 'utf8')}`;
    const purge = (host) =>
      post(`${run.httpUrl}/api/control/purgeLetters`, { host, origin: `http://${host}`, authorization });
    expect([await purge('rebound.example'), await purge(new URL(run.httpUrl).host)]).toEqual([403, 200]);
  });

  test("the cold room's mean has a line for each room, and the choices outlast a restart", async () => {
    const file = join(ROOT, 'examples/cold-room/topology.ts');
    const options = { dataDir: tempDir(), env: { HOLD_MS: '2000', WINDOW_MS: '2000' } };
    const flags = ['--simulate', '--nodes', '1'];
    const run = await startRun(file, flags, options);
    const { page, shows, checkLayout } = await open(run.httpUrl);
    const rooms = page.locator('#results article', { hasText: 'postgres' }).locator('.lines .key');
    await until(async () => (await rooms.count()) > 1);
    expect(await rooms.allTextContents()).toEqual(['dairy', 'meat']);
    expect(await page.getByLabel('What to chart for postgres').inputValue()).toBe('mean');
    await checkLayout('results');

    await page.getByLabel('What to chart for postgres').selectOption('max');
    await page.getByLabel('Search keys').fill('dairy');
    await run.stop();
    await page.evaluate('window.isOldPage = true');
    await startRun(file, [...flags, '--http', new URL(run.httpUrl).port], options);
    await page.waitForFunction('!window.isOldPage');
    await shows('#results .lines', 'dairy');
    await until(async () => (await rooms.count()) > 0);
    expect(await rooms.allTextContents()).toEqual(['dairy']);
    expect(await page.getByLabel('What to chart for postgres').inputValue()).toBe('max');
  });

  test('dead letters are grouped and shown whole, and only the token replays or purges them', async () => {
    const mended = join(tempDir(), 'mended');
    const httpCredentials = { username: 'ops', password: 'read-only' };
    const env = { FRESHET_HTTP_USERNAME: 'ops', FRESHET_HTTP_PASSWORD: 'read-only' };
    const server = await startServe(['--nodes', '1'], { env });
    await server.verb('deploy', tempFile('site.ts', site(mended)), '--ready-within', '90');
    const device = await outsideClient(server.brokerUrl);
    const long = `{${HTML}${'x'.repeat(5_000)}the end`;
    for (const i of range(25)) await device.publish(`in/pump-${i}`, { flow: -1.5 - i });
    await device.publish('in/text', long);
    await device.publish('in/bytes', Buffer.of(0xff, 0x00, 0xfe));

    const url = `${server.httpUrl}/topologies/site/`;
    const { page, shows, view, checkLayout } = await open(url, { httpCredentials });
    const addresses = [];
    page.on('request', (sent) => addresses.push(sent.url(), sent.headers().referer));
    const group = (hasText) => page.locator('.group', { hasText });
    await view('Dead letters');
    await shows('header', '27 in 3 groups');
    await page.getByRole('link', { name: '-25.5 is too low for "pump-24"' }).click();
    await shows('.letters li', '"pump-5"');
    expect(await page.locator('.letters li').count()).toBe(20);
    await page.getByRole('link', { name: 'Older' }).click();
    await shows('.letters li', '"value":-1.5');
    expect(await page.locator('.letters li').count()).toBe(5);

    await page.locator('.group .head a[aria-expanded]').nth(2).click();
    await shows('.letters code', 'ff 00 fe');
    await page.locator('.group .head a[aria-expanded]').nth(1).click();
    await page.locator('.letters li', { hasText: 'in/text' }).getByRole('link').click();
    await shows('.letters pre', long);
    const download = page.waitForEvent('download');
    await page.getByRole('link', { name: 'Download' }).click();
    expect(readFileSync(await (await download).path(), 'utf8')).toBe(long);
    expect(await page.locator('main img').count()).toBe(0);
    await checkLayout('dead-letters');

    // The prompt names the token's file. The login's password will not do.
    writeFileSync(mended, '');
    await group('too low').getByRole('button', { name: 'Replay 25' }).click();
    const token = readFileSync(/'(.*)'/.exec(await page.locator('dialog pre').textContent())[1], 'utf8');
    await checkLayout('token');
    await page.keyboard.type('read-only\n');
    await shows('dialog', "that is not the server's token");
    await page.keyboard.type(`${token}\n`);
    await shows('#outcome', 'Replayed 25 dead letters');
    await shows('header', '2 in 2 groups');

    // A purge asks first, and spares what has come since.
    const purge = page.locator('.group .head').first().getByRole('button', { name: 'Purge' });
    await purge.click();
    await shows('dialog', 'cannot be undone');
    await page.keyboard.press('Escape');
    await purge.click();
    await device.publish('in/text', long);
    await shows('header', '3 in 2 groups');
    await page.locator('dialog').getByRole('button', { name: 'Purge' }).click();
    await shows('#outcome', 'Purged 1 dead letter.');
    await shows('header', '2 in 2 groups');

    const [origin, authorization] = [server.httpUrl, `Bearer ${token}`];
    const purgeAll = `${url}api/control/purgeLetters`;
    expect(await post(purgeAll, { origin, authorization: `Basic ${btoa('ops:read-only')}` })).toBe(403);
    expect(await post(purgeAll, { origin: 'http://elsewhere.example', authorization })).toBe(403);
    expect(await post(`${url}api/control/stop`, { origin, authorization })).toBe(403);
    const stored = await page.evaluate(
      'JSON.stringify([location.href, localStorage, sessionStorage, document.cookie])',
    );
    const logs = await server.verb('logs');
    expect(JSON.stringify([addresses, stored, logs, server.stdout + server.stderr])).not.toContain(token);

    await server.verb('stop');
    await page.reload();
    await shows('header', '2 in 2 groups');
  });
});
