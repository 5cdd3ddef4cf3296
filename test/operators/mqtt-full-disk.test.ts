// Checkpoints need the last room on a full disk, so a source's failed writes must not keep any of it.
import { randomBytes } from 'node:crypto';
import { readdirSync, rmSync, statfsSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';
import { expect, test } from 'vitest';
import { SessionMetadata } from '../../operators/mqtt/session-metadata.js';
import { UnfinishedPayloads } from '../../operators/mqtt/unfinished-payloads.js';
import { splitPayload } from '../../src/formats/split-payload.js';
import { until } from '../support/basics.js';
import { smallDisk } from '../support/small-disk.js';

const KIB = 1_024;

function nearlyFullDisk(testContext) {
  const storeDir = smallDisk(testContext);
  const ballast = join(storeDir, 'ballast');
  writeFileSync(ballast, Buffer.alloc(960 * KIB));
  const warnings = [];
  const { signal } = testContext;
  const names = { topology: 'site', step: 'in', firstName: 'in', node: 'edge', logId: 'log' };
  return {
    context: { ...names, storeDir, signal, warn: (message) => warnings.push(message) },
    warnings,
    freeBlocks: () => statfsSync(storeDir).bavail,
    makeRoom: () => rmSync(ballast),
  };
}

test("a session's file that does not fit takes no room, and is written once it does", (testContext) => {
  const { context, warnings, freeBlocks, makeRoom } = nearlyFullDisk(testContext);
  const metadata = SessionMetadata.of(context, 'client');
  metadata.update({ clientId: 'client' });
  const before = freeBlocks();
  const expected = Array.from({ length: 10_000 }, (_, id) => [id, 'a digest']);

  metadata.update({ expected });
  expect(warnings).toEqual([expect.stringContaining('no space left')]);
  expect(freeBlocks()).toBe(before);

  makeRoom();
  metadata.update({ expected });
  expect(SessionMetadata.of(context, 'client').content.expected).toEqual(expected);
});

test('parts that do not fit take no room, and are saved once each when they do', async (testContext) => {
  const { context, warnings, freeBlocks, makeRoom } = nearlyFullDisk(testContext);
  const folder = join(context.storeDir, 'parts');
  const payloads = new UnfinishedPayloads(context, folder, 1_024 * KIB);
  const acknowledged = [];
  payloads.onNewConnection({ acknowledge: (packetId) => acknowledged.push(packetId) });
  const before = freeBlocks();

  const [first, second] = splitPayload(randomBytes(150 * KIB), 50 * KIB);
  payloads.add('in', first, 1);
  payloads.add('in', second, 2);
  await until(() => warnings.length > 0);
  expect(freeBlocks()).toBe(before);
  expect(acknowledged).toEqual([]);

  makeRoom();
  await until(() => acknowledged.length > 0);
  expect(acknowledged).toEqual([1, 2]);
  expect(readdirSync(folder)).toHaveLength(2);
});
