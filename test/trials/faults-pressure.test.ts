import { rmSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { describe, expect, test } from 'vitest';
import { lacks, tempFile, until } from '../support/basics.js';
import { KEEPALIVE_EXPIRED, LONG_QUEUE } from '../support/mosquitto.js';
import { outsideClient } from '../support/mqtt-client.js';
import { acceptedBy, FLAWLESS } from '../support/numbered.js';
import { takenIn } from '../support/run.js';
import { smallDisk } from '../support/small-disk.js';
import { hindered, smoothTestbed } from '../support/smooth-testbed.js';

const KIB = 1_024;
const WIDE_WINDOW = { protocolVersion: 5, properties: { receiveMaximum: 65_535 } };

const sumOf = ({ tasks }, field) => tasks.reduce((sum, task) => sum + task[field], 0);

/** A status from a heartbeat that `edge` sent after this call. Each heartbeat changes the node's entry, but the first may predate the call. */
async function freshStatus(run) {
  const entryOf = ({ nodes }) => JSON.stringify(nodes.find(({ id }) => id === 'edge'));
  let status = await run.status();
  for (let beats = 0; beats < 2; beats++) {
    const before = entryOf(status);
    status = await run.until((now) => entryOf(now) !== before);
  }
  return status;
}

describe.skipIf(lacks('mosquitto'))("on Mosquitto's default queue limits", () => {
  test("nothing is lost while the sink's node is frozen for longer than the broker waits", async () => {
    const { broker, client, start } = await smoothTestbed();
    const run = await start();
    client.start({ accepted: acceptedBy(run) });
    await client.more(1_000);

    const thaw = await run.freezeNode('cloud');
    const sentBefore = client.sent;
    await run.until(({ nodes }) => nodes.some(({ id, state }) => id === 'cloud' && state === 'down'));
    await run.until(({ logs }) => logs[0].backlog > 0);
    await until(() => client.sent > sentBefore + 5_000 && KEEPALIVE_EXPIRED.test(broker.log));
    thaw();
    await client.more(5_000);
    expect(await client.finish()).toEqual(FLAWLESS);
  });

  test('what a sink ten times too slow cannot take waits on disk', async () => {
    const { client, start } = await smoothTestbed();
    const slowFile = tempFile('slow', '');
    const run = await start(hindered({ slowFile }));
    client.start({ accepted: acceptedBy(run) });

    const status = await run.until(({ logs }) => logs[0].backlog > 1_000);
    expect(sumOf(status, 'dropped')).toBe(0);
    await client.stop();
    rmSync(slowFile);
    expect(await client.finish()).toEqual(FLAWLESS);
  });

  test('a stalled sink behind a buffer holds up no other branch, and gets everything later', async () => {
    const { broker, client, start } = await smoothTestbed();
    const outside = await outsideClient(broker.url, ['freshet/smooth/out/#'], WIDE_WINDOW);
    const archiveStallFile = tempFile('stall', '');
    const run = await start(hindered({ archiveStallFile }));
    client.start({ rate: 2_000, accepted: acceptedBy(run) });

    // More than the queues between the buffer and its sink can hold.
    await client.more(15_000);
    expect(await client.finish()).toEqual(FLAWLESS);
    const valuesOf = (sink) =>
      new Map(outside.json(`freshet/smooth/out/${sink}`).map(({ time, value }) => [time, value]));
    expect(valuesOf('archive').size).toBe(0);

    rmSync(archiveStallFile);
    await until(() => outside.messages.length >= 2 * client.sent && valuesOf('archive').size === client.sent);
    expect(valuesOf('archive')).toEqual(valuesOf('smoothed'));
  });
});

describe.skipIf(lacks('mosquitto'))('a log at its cap', () => {
  const maxBytes = 128 * KIB;

  test('takes no input until there is room, by default', async () => {
    const { client, start } = await smoothTestbed({ config: LONG_QUEUE });
    const stallFile = tempFile('stall', '');
    const run = await start(hindered({ stallFile, log: { maxBytes } }));
    client.start({ rate: 3_000 });
    await run.until(({ logs }) => logs[0].full);
    await until(() => run.stderr.includes('takes no input until there is room'));
    await client.stop();

    const full = await freshStatus(run);
    await client.send(2_000);
    const later = await freshStatus(run);
    expect([later.logs[0].bytes, takenIn(later)]).toEqual([full.logs[0].bytes, takenIn(full)]);
    rmSync(stallFile);
    expect(await client.finish()).toEqual(FLAWLESS);
  });

  test('drops the oldest if told to, and counts each one', async () => {
    const { client, start } = await smoothTestbed({ config: LONG_QUEUE });
    const stallFile = tempFile('stall', '');
    const run = await start(
      hindered({ stallFile, log: { maxBytes, whenFull: 'dropOldest' } }),
      '--no-replan',
    );
    client.start({ rate: 3_000, accepted: acceptedBy(run) });
    await run.until((status) => sumOf(status, 'dropped') > 0);
    await client.stop();

    const status = await run.until((status) => takenIn(status) === client.sent);
    expect(status.logs[0].bytes).toBeLessThanOrEqual(maxBytes);
    await until(() => run.stderr.includes('the oldest records are dropped'));
    rmSync(stallFile);
    const { tasks } = await run.until((status) => client.answered + sumOf(status, 'dropped') === client.sent);
    expect(tasks[0].drops).toEqual({ 'log full': client.sent - client.answered });
  });
});

describe.skipIf(lacks('mosquitto'))('a full disk', () => {
  const DISK_ERROR = /cannot write its log \(.*\), so it takes no input/;

  test('stops intake with a clear error, and corrupts nothing', async (context) => {
    const { client, dataDir, spawn, start } = await smoothTestbed({
      config: LONG_QUEUE,
      dataDir: smallDisk(context),
    });
    const ballast = join(dataDir, 'ballast');
    const fill = () => expect(() => writeFileSync(ballast, Buffer.alloc(4_096 * KIB))).toThrow(/ENOSPC/);
    const run = await start();
    await client.send(1_000);
    // The log wins room back by deleting what it has processed, so the disk is filled until nothing is left to delete.
    async function stall() {
      do {
        fill();
        await client.send(2_000);
      } while (!(await run.status()).logs[0].full);
    }

    await stall();
    await until(() => DISK_ERROR.test(run.stderr));
    rmSync(ballast);
    expect(await client.finish()).toEqual(FLAWLESS);

    await stall();
    await run.kill();
    fill();
    const refused = spawn();
    expect(await refused.exited).toBe(1);
    expect(refused.stderr).toMatch(/^.*no space left on device.*\n$/);

    rmSync(ballast);
    await start();
    expect(await client.finish()).toEqual(FLAWLESS);
  });

  test('clears by itself when it was the log that filled it', async (context) => {
    const { client, start } = await smoothTestbed({ config: LONG_QUEUE, dataDir: smallDisk(context) });
    const stallFile = tempFile('stall', '');
    const run = await start(hindered({ stallFile, log: { maxBytes: 1_024 * KIB } }));
    client.start({ rate: 3_000, accepted: acceptedBy(run) });
    await until(() => DISK_ERROR.test(run.stderr), 300_000);
    await client.stop();
    // More than the disk holds, and the broker hands it over in a rush.
    await client.send(15_000, { rate: 15_000 });

    rmSync(stallFile);
    expect(await client.finish()).toEqual(FLAWLESS);
  });
});
