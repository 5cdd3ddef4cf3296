import type { Assignment } from '../protocol/membership.js';
import { type Region, taskIdsOf, unitsOf } from '../api/execution-graph.js';
import type { Member } from './member.js';
import type { Leadership } from './leadership.js';

type Members = ReadonlyMap<string, Member>;

function doesItsDuties([{ work }, { logs, standalone }]: [Member, Assignment]): boolean {
  return (
    logs.every(({ id }) => work?.logs.some((log) => log.id === id && log.connected)) &&
    standalone.every(({ id }) =>
      work?.regions.some((region) => region.id === id && region.state === 'running'),
    )
  );
}

function allRun(wanted: Region[], { reconciler, regions }: Leadership, members: Members): boolean {
  const isRunning = (task: string): boolean =>
    !!members.get(reconciler.placement?.locations.get(task)?.node ?? '')?.work?.activity.has(task);
  return wanted.every(
    (region) => regions.isSettled(region.id) && unitsOf(region).flatMap(taskIdsOf).every(isRunning),
  );
}

/** Whether every task runs where the plan has it, and every source is subscribed. */
export function isReady(term: Leadership, members: Members): boolean {
  const { allotment, placement } = term.reconciler;
  if (!allotment || !placement || ![...allotment.duties].every(doesItsDuties)) return false;
  return allRun(allotment.driven, term, members);
}

/** Whether remote nodes are away, and something runs, and so does all that can without them. */
export function runsShortHanded(term: Leadership, members: Members): boolean {
  const { allotment, placement } = term.reconciler;
  if (!allotment || !placement) return false;
  const here = [...allotment.duties].filter(([{ spec, session }]) => !spec.remote || session);
  if (here.length === allotment.duties.size) return false;
  if (!here.every(([{ isPresent }]) => isPresent) || !here.every(doesItsDuties)) return false;
  const runnable = term.reconciler.runnableOn(here.map(([member]) => member));
  const somethingRuns = runnable.length > 0 || here.some(([, { standalone }]) => standalone.length > 0);
  return somethingRuns && allRun(runnable, term, members);
}
