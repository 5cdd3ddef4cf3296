/**
 * - `stopped`: not yet started, or stopped on request.
 * - `deploying`: a version of the topology is starting.
 * - `running`: that version has become ready. A lost node does not change the state, because the coordinator
 *   recovers the node's regions while the rest go on.
 * - `rescaling`: nodes are joining or leaving after an edit to the cluster file, while data keeps flowing.
 * - `recovering`: the last version that ran is starting again, after its own failure or that of a newer version.
 * - `failed`: an error has ended the job. Under `serve`, it is tried again.
 */
export type JobState = 'stopped' | 'deploying' | 'running' | 'rescaling' | 'recovering' | 'failed';

const TRANSITIONS: Record<JobState, readonly JobState[]> = {
  stopped: ['deploying'],
  deploying: ['running', 'deploying', 'recovering', 'stopped', 'failed'],
  running: ['rescaling', 'deploying', 'stopped', 'failed'],
  rescaling: ['running', 'deploying', 'stopped', 'failed'],
  recovering: ['running', 'deploying', 'stopped', 'failed'],
  failed: ['recovering', 'deploying', 'stopped'],
};

export const isStarting = (state: JobState): boolean => state === 'deploying' || state === 'recovering';

export const isRunning = (state: JobState): boolean => state === 'running' || state === 'rescaling';

export const hasEnded = (state: JobState): boolean => state === 'stopped' || state === 'failed';

export function assertTransition(from: JobState, to: JobState): void {
  if (!TRANSITIONS[from].includes(to)) throw new Error(`a job cannot go from ${from} to ${to}`);
}
