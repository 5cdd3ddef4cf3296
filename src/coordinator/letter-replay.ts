// Hands dead letters back to the steps that rejected them. The driver of each region does so between two
// checkpoints, and the second one takes the letters off the list.
import { messageOf } from '../platform/errors.js';
import type { ReplayOutcome } from '../protocol/control.js';
import type { Regions } from '../checkpoint/regions.js';
import {
  type LetterFilter,
  lettersIn,
  stillListed,
  selectLetters,
} from '../stores/checkpoints/letter-reader.js';
import type { CheckpointStore } from '../stores/checkpoints/store.js';
import type { Graph } from '../api/graph.js';
import type { Region } from '../api/execution-graph.js';
import { type StoredLetter, taskFor, whyNotReplayable } from '../api/letter.js';
import { currentStepOf } from '../api/renames.js';
import type { Member } from './membership/member.js';
import type { Membership } from './membership/membership.js';

/** A running region. `redeliver` passes letters to its driver, and returns how many have left the list. */
interface Target {
  region: Region;
  redeliver(letters: StoredLetter[]): Promise<number>;
}

export async function replayLetters(
  topology: Graph,
  store: CheckpointStore,
  regions: Regions,
  membership: Membership,
  filter: LetterFilter,
): Promise<ReplayOutcome> {
  const steps = filter.steps?.flatMap((name) => [name, ...(currentStepOf(topology, name)?.was ?? [])]);
  let replayed = 0;
  const left = new Map<string, number>();
  const leave = (why: string, count = 1): void => void left.set(why, (left.get(why) ?? 0) + count);
  /** By region. Once a letter has failed, later letters for that region stay too, to keep their order. */
  const faults = new Map<string, string>();
  const absent = new Set<string>();

  for await (const batch of selectLetters(lettersIn(store), { ...filter, steps })) {
    const targets = targetsOf(store, regions, membership.all);
    const shares = new Map(targets.map((target) => [target, [] as StoredLetter[]]));
    for (const letter of batch) {
      const problem = whyNotReplayable(topology, letter);
      const place = `${letter.step} ${letter.task.node}`;
      const target = targets.find(({ region }) => taskFor(topology, region, letter));
      if (problem) leave(problem);
      else if (target && !absent.has(place)) shares.get(target)!.push(letter);
      else {
        absent.add(place);
        leave(`"${letter.step}" is not running, or its node is away`);
      }
    }
    for (const [target, letters] of shares) {
      const { id } = target.region;
      if (letters.length === 0) continue;
      try {
        if (!faults.has(id)) replayed += await target.redeliver(letters);
      } catch (error) {
        faults.set(id, `the replay was cut short: ${messageOf(error)}`);
      }
      if (faults.has(id)) leave(faults.get(id)!, letters.length);
    }
  }
  return { replayed, left: [...left].map(([reason, count]) => ({ reason, count })) };
}

function targetsOf(store: CheckpointStore, regions: Regions, members: Member[]): Target[] {
  const coordinated = regions.planned.map((region): Target => ({
    region,
    redeliver: (letters) =>
      regions.redeliver(region.id, {
        async choose() {
          const ids = letters.map(({ id }) => id);
          const listed = new Set(await stillListed(store, ids));
          return letters.filter(({ id }) => listed.has(id));
        },
        recordAs: 'removed',
      }),
  }));
  const standalone = members.flatMap(({ session }) =>
    (session?.assignment?.standalone ?? []).map((region): Target => ({
      region,
      redeliver: (letters) => session!.connection.call('replayLetters', { region: region.id, letters }),
    })),
  );
  return [...coordinated, ...standalone];
}
