import { openTableStore } from 'freshet';
import { rmSync, truncateSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { lacks, tempDir, until } from '../support/basics.js';
import { LONG_QUEUE } from '../support/mosquitto.js';
import { outsideClient } from '../support/mqtt-client.js';
import { FLAWLESS } from '../support/numbered.js';
import { smoothTestbed, variant } from '../support/smooth-testbed.js';

describe.skipIf(lacks('mosquitto'))('recovery from crashes', () => {
  test('a tuple that throws, and one that kills its node every time, end in rejected', async () => {
    const { broker, client, start } = await smoothTestbed({ config: LONG_QUEUE });
    const outside = await outsideClient(broker.url, ['freshet/smooth/rejected']);
    const run = await start(variant(), '--nodes', '2');
    await client.send(20);
    await outside.publish('sensors/cursed', { throw: 1 });
    await client.send(20);
    await outside.publish('sensors/deadly', { kill: 1 });
    await client.send(20);

    expect(await client.finish()).toEqual(FLAWLESS);
    await until(() => outside.json().some(({ topic }) => topic === 'sensors/deadly'));
    const rejections = new Set(outside.json().map(({ topic, reason }) => `${topic}: ${reason}`));
    expect([...rejections].sort()).toEqual([
      expect.stringMatching(/^sensors\/cursed: .*this reading is cursed/),
      expect.stringMatching(/^sensors\/deadly: it crashed its node/),
    ]);
    await run.ready();
  });

  test('a table that was cut short is named, and no record is blamed', async () => {
    const tables = tempDir();
    await (await openTableStore(tables, 'readings')).close();
    truncateSync(join(tables, 'readings/data.mdb'), 8_192);
    const { broker, spawn } = await smoothTestbed();
    const outside = await outsideClient(broker.url, ['freshet/etl/rejected']);
    await outside.publish('sensors/a', { temperature: 20 }, { retain: true });
    const run = spawn({ file: 'etl', env: { FRESHET_TABLES: tables } }, '--nodes', '2');

    await until(() => /data\.mdb/.test(run.stderr));
    rmSync(join(tables, 'readings'), { recursive: true });
    await run.until(({ sinks }) => sinks.some(({ id, latency }) => id === 'table' && latency.count > 0));
    expect(outside.json()).toEqual([]);
  });

  test('a run that starts while the broker is down waits for it', async () => {
    const { broker, client, spawn } = await smoothTestbed();
    await broker.stop();
    const run = spawn({}, '--nodes', '1');
    await until(() => run.stderr.includes(broker.url));
    await run.until(({ ready }) => !ready);

    await broker.start();
    await Promise.all([run.ready(), client.subscribe()]);
    await client.send(50);
    expect(await client.finish()).toEqual(FLAWLESS);
  });
});
