import { describe, expect, it } from 'vitest';
import { CheckpointOwnership } from '../../src/coordinator/scheduling/checkpoint-ownership.js';
import { CheckpointStore } from '../../src/stores/checkpoints/store.js';
import { memoryBlobs } from '../support/in-process/simulated.js';

const ALONE = { logs: [], standalone: [{ id: 'in', heads: [{ id: 'in' }], body: [] }] };
const NOTHING = { logs: [], standalone: [] };
const at = (position) => ({ states: [], read: new Map([['in', { position }]]), written: new Map() });

async function startCoordinator(blobs, name) {
  const store = await CheckpointStore.takeOver(blobs, name, expect.unreachable);
  return {
    store,
    ownership: await CheckpointOwnership.load(store),
    position: () => store.manifest.read.get('in').position,
  };
}

/** A node that has read up to 5 by itself. */
function node(heldParts) {
  const calls = {};
  const call = async (method, argument) => ((calls[method] = argument), at(5));
  return { node: 'gateway', heldParts, calls, connection: { call } };
}

describe('the state of a standalone region', () => {
  it('goes to its node, and comes back when it no longer stands alone', async () => {
    const blobs = memoryBlobs();
    const first = await startCoordinator(blobs, 'first');
    await first.ownership.take(['<in']);
    await first.store.importState(at(2));
    const gateway = node([]);
    await first.ownership.assign(gateway, ALONE);
    expect(gateway.calls.assign.restore).toEqual(at(2));

    const second = await startCoordinator(blobs, 'second');
    await second.ownership.assign(gateway, NOTHING);
    expect([second.position(), gateway.calls.disown]).toEqual([5, ['<in']]);
  });

  it('does not replace what went on without its node, even under a later coordinator', async () => {
    const blobs = memoryBlobs();
    const first = await startCoordinator(blobs, 'first');
    await first.ownership.take(['<in']);
    await first.store.importState(at(9));

    const second = await startCoordinator(blobs, 'second');
    const gateway = node(['<in']);
    await second.ownership.assign(gateway, NOTHING);
    expect([second.position(), gateway.calls.assign.stale]).toEqual([9, ['<in']]);
  });
});
