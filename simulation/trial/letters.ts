// What a user does with dead letters: `rejected replay`, again and again, and `rejected list`.
import type { BlobStore } from '../../src/stores/blob-store.js';
import { readLetters } from '../../src/stores/checkpoints/letters.js';
import { peekManifest } from '../../src/stores/checkpoints/store.js';
import type { Letter } from '../../src/api/letter.js';
import type { Dice } from '../world/dice.js';
import type { World } from '../world/world.js';
import { COORDINATOR, type Fleet } from './fleet.js';

const STORE = '/data/trial/state/';

/** The source's letters are left alone, since one of them may kill a node. Those of `check` always fail again. */
const REPLAYED = { steps: ['check', 'refold', 'recount'] };

export function keepReplaying(world: World, fleet: Fleet, dice: Dice): void {
  world.scheduler.after(dice.between(50, 2_000), () => {
    const { process, coordinator } = fleet.run;
    process.after(0, () => {
      coordinator.commands.replayLetters(REPLAYED).then(
        (outcome) => world.trace('REPLAY', JSON.stringify(outcome)),
        (error: Error) => world.trace('REPLAY', error.message),
      );
    });
    keepReplaying(world, fleet, dice);
  });
}

/** The dead letters on the coordinator's disk at this instant. */
export async function lettersOf(fleet: Fleet): Promise<Letter[]> {
  const { blobs } = fleet.machines.get(COORDINATOR)!.disk;
  const names = [...blobs.keys()].map((name) => name.replace(STORE, '')).sort();
  const store = {
    get: (name) => Promise.resolve(blobs.get(STORE + name)),
    list: (prefix) => Promise.resolve(names.filter((name) => name.startsWith(prefix))),
  } as BlobStore;
  const files = (await peekManifest(store))?.letters?.files ?? [];
  return (await Promise.all(files.map((file) => readLetters(store, file)))).flat();
}
