import type { Job, Notice } from '../protocol/membership.js';
import { type Cancel, every } from '../platform/clock.js';
import { randomName } from '../platform/random.js';
import { Regions } from '../checkpoint/regions.js';
import { Fenced } from '../stores/checkpoints/epochs.js';
import { MetadataFile } from '../stores/checkpoints/metadata-file.js';
import { CheckpointStore } from '../stores/checkpoints/store.js';
import type { CoordinatorOptions } from './coordinator.js';
import { CheckpointOwnership } from './checkpoint-ownership.js';
import { LogAssignments } from './log-assignments.js';
import type { Placer } from './placement/placer.js';
import { Reconciler, type ReconcilerHost } from './reconciler.js';
import { Succession } from './succession.js';

const RIVAL_CHECK_MS = 30_000;

/** What a coordinator has once the checkpoint store is its own. */
export interface Leadership {
  /** Above that of every coordinator before it. */
  number: number;
  job: Job;
  isResuming: boolean;
  store: CheckpointStore;
  regions: Regions;
  placer: Placer;
  reconciler: Reconciler;
  succession: Succession;
  /** An idle coordinator writes nothing, so it has to look to learn that it has been fenced. */
  watchForRival(): Cancel;
}

export interface LeadershipHost extends Pick<
  ReconcilerHost,
  'members' | 'notice' | 'onFault' | 'onNodeFault'
> {
  owner: string;
  startedAt: number;
  onChange(): void;
  onStoreLost(error: Error): void;
}

/** Takes the checkpoint store over, which fences any coordinator that is still using it. */
export async function acquireLeadership(
  options: CoordinatorOptions,
  host: LeadershipHost,
): Promise<Leadership> {
  const { topology, blobs, clock, random } = options;
  const notice = (event: Notice): void => host.notice(event);
  const warn = (message: string): void => notice({ kind: 'warning', message });
  const freshNote = new MetadataFile<string>(blobs, 'fresh', warn);
  if (options.fresh) {
    // Epochs stay, since a rival must still see that it has been fenced.
    for (const name of await blobs.list('')) if (!name.startsWith('epochs/')) await blobs.delete(name);
    await freshNote.write(randomName(random));
  }
  const store = await CheckpointStore.takeOver(blobs, host.owner, warn);
  const policy = options.leftovers ?? { discard: [], onlyWarn: false };
  const homes = new LogAssignments(
    topology,
    host.members,
    new MetadataFile(blobs, 'homes', warn),
    warn,
    policy.discard,
  );
  const [isResuming, freshId, custody] = await Promise.all([
    homes.load(),
    freshNote.read(),
    CheckpointOwnership.load(store, warn),
  ]);

  const succession = new Succession({ topology, members: host.members, store, homes, custody, policy, warn });

  const onStateChange = (): void => {
    host.onChange();
    if (reconciler.awaitsRegion) reconciler.wake();
  };
  const regions = new Regions({ ...host, topology, clock, random, store, onStateChange });
  const placer = options.createPlacer({ topology, clock, notice, replan: () => reconciler.wake() });
  const reconciler: Reconciler = new Reconciler({
    ...host,
    topology,
    clock,
    homes,
    custody,
    succession,
    discard: policy.discard,
    regions,
    placer,
  });
  return {
    number: store.epochs.current,
    job: { ...options.job, freshId },
    isResuming,
    store,
    regions,
    placer,
    reconciler,
    succession,
    watchForRival: () =>
      every(clock, RIVAL_CHECK_MS, () => {
        store.epochs
          .assertOwned()
          .catch((error: unknown) => error instanceof Fenced && host.onStoreLost(error));
      }),
  };
}
