import { appendFileSync, cpSync, readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { lacks, tempDir, until } from '../support/basics.js';
import { LONG_QUEUE } from '../support/mosquitto.js';
import { outsideClient } from '../support/mqtt-client.js';
import { FLAWLESS, LIGHT_LOAD } from '../support/numbered.js';
import { patientCluster } from '../support/run.js';
import { smoothTestbed, variant } from '../support/smooth-testbed.js';

const ONE_PROCESS = ['--nodes', '1'];

function newestIn(folder, pattern) {
  const names = readdirSync(folder).filter((name) => pattern.test(name));
  return join(folder, names.sort().at(-1));
}

describe.skipIf(lacks('mosquitto'))('running again on the same data directory', () => {
  test('a second run is refused, and after Ctrl-C under load the next one repeats nothing', async () => {
    const { client, spawn, start } = await smoothTestbed({ config: LONG_QUEUE });
    const run = await start({}, ...patientCluster());
    client.start(LIGHT_LOAD);

    const rival = spawn();
    expect(await rival.exited).toBe(1);
    expect(rival.stderr).toMatch(new RegExp(`^.*"smooth" is already running .* process ${run.pid}\n$`));

    await client.more(50);
    expect(await run.stop()).toBe(0);
    await start({}, ...ONE_PROCESS);
    await client.more(50);
    expect(await client.finish()).toEqual(FLAWLESS);
    expect(client.repeats).toBe(0);
  });

  test('a torn log tail is cut off, and a corrupt checkpoint gives way to the one before', async () => {
    const { client, dataDir, start } = await smoothTestbed();
    const first = await start(variant(), ...ONE_PROCESS);
    await client.send(50);
    await first.until(({ regions }) => regions[0].checkpoint > 0);
    await client.send(50);
    await client.finish();
    await first.stop();

    const segment = newestIn(join(dataDir, 'smooth/logs/source-sensors'), /\.log$/);
    appendFileSync(segment, readFileSync(segment).subarray(0, 40));
    const checkpoint = newestIn(join(dataDir, 'smooth/state/checkpoints'), /^\d/);
    const bytes = readFileSync(checkpoint);
    bytes[bytes.length >> 1] ^= 1;
    writeFileSync(checkpoint, bytes);

    const second = await start(variant(), ...ONE_PROCESS);
    await client.send(50);
    expect(await client.finish()).toEqual(FLAWLESS);
    await second.stop();
    expect(second.stderr).toContain('cut a torn tail of 40 bytes');
    expect(second.stderr).toContain('the checkpoint before it is used');
  });

  test('another checkpoint store is refused until the checkpoints are in it', async () => {
    const { client, dataDir, spawn, start } = await smoothTestbed();
    const first = await start({}, ...ONE_PROCESS);
    await client.send(50);
    await client.finish();
    await first.stop();

    const store = tempDir();
    const flags = [...ONE_PROCESS, '--checkpoints', store];
    const refused = spawn({}, ...flags);
    expect(await refused.exited).toBe(1);
    expect(refused.stderr).toContain(`copy them to ${join(store, 'smooth')},`);
    cpSync(join(dataDir, 'smooth/state'), join(store, 'smooth'), { recursive: true });
    await start({}, ...flags);
    await client.send(50);
    expect([await client.finish(), client.repeats]).toEqual([FLAWLESS, 0]);
  });

  test('state follows step names at any parallelism, and under --watch what does not fit is reported and kept', async () => {
    const { broker, client, start } = await smoothTestbed();
    const counts = await outsideClient(broker.url, ['freshet/smooth/out/counts']);
    async function runWith(shape) {
      const before = counts.messages.length;
      const run = await start(variant(shape), ...ONE_PROCESS, '--watch');
      await client.send(20);
      expect(await client.finish()).toEqual(FLAWLESS);
      if (shape.tally) await counts.received(before + 20);
      await run.stop();
      return { stderr: run.stderr, count: counts.json().at(-1).count };
    }

    expect(await runWith({ tally: 1 })).toMatchObject({ count: 20 });
    expect(await runWith({ tally: 2, parallelism: 3 })).toEqual({
      count: 20,
      stderr: expect.stringMatching(/tally.*is now at version 2.*kept/),
    });
    expect((await runWith({ parallelism: 2 })).stderr).toMatch(/tally.*no step has that name now.*kept/);
    expect(await runWith({ tally: 1 })).toMatchObject({ count: 40 });
  });

  test('--fresh discards the state, the log and what the broker had queued', async () => {
    const { broker, start } = await smoothTestbed();
    const outside = await outsideClient(broker.url, ['freshet/smooth/out/smoothed']);
    const send = (value) => outside.publish('sensors/tank', { level: value });
    const first = await start({}, ...ONE_PROCESS);
    await send(10);
    await outside.received(1);
    await first.stop();
    await send(500);

    await start({}, ...ONE_PROCESS, '--fresh');
    await send(10);
    await until(() => outside.messages.length > 1);
    const [before, after] = outside.json();
    expect(after.value).toBe(before.value);
    expect(after.id).not.toBe(before.id);
  });
});
