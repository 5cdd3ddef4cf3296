// Keeps a job that crashes, hangs or leaks from bringing a shared process down a second time.
// - The culprit moves to processes of its own, and stays there for as long as its code is the same.
// - Only the culprit's search for a poison record hears of the crash.
// - If no job's code was running, half of the jobs move to another group. The next crash then has half the suspects.
import { hash } from 'node:crypto';
import type { Clock } from '../../platform/clock.js';
import type { Logger } from '../../platform/logger.js';
import type { HostedJob } from './hosted-job.js';
import type { NodeGroup } from './node-group.js';
import type { Exit } from './supervisor.js';

/** A signal from outside is taken for a job's own doing if it finds that job running twice in this time. */
const REPEAT_MS = 600_000;

interface Disruption {
  /** A hash of the bundle. */
  code: string;
  node: string;
  message: string;
}

export interface IsolationOptions {
  createGroup: (options: { isShared: boolean }) => NodeGroup;
  clock: Clock;
  log: Logger;
}

const codeOf = ({ attachment }: HostedJob): string => hash('sha256', attachment.version.bundle.code);

export class Isolation {
  /** By job. They outlast a stop, and a rollback to other code. */
  private readonly disruptions = new Map<string, Disruption>();
  /** By job: when a signal from outside last found it running. */
  private readonly killedAt = new Map<string, number>();

  constructor(private readonly options: IsolationOptions) {}

  /** Moves a job to processes of its own if its code has brought a node down. Returns whether it has. */
  enforce(job: HostedJob): boolean {
    const disruption = this.disruptions.get(job.name);
    if (!disruption || disruption.code !== codeOf(job)) return false;
    const member = job.memberOn(disruption.node) ?? job.members[0];
    if (member) member.disruption = disruption.message;
    if (job.group.isShared) job.moveTo(this.options.createGroup({ isShared: false }));
    return true;
  }

  /** Tells the jobs of a process that it has ended, and moves those that may have caused it. */
  onExit(node: string, jobs: HostedJob[], exit: Exit): void {
    const suspect = exit.job ?? (jobs.length === 1 ? jobs[0]!.name : undefined);
    const deed = exit.cause === 'memory' ? 'was keeping the most' : 'was running';
    const reason = exit.job ? `${exit.reason} ("${exit.job}" ${deed})` : exit.reason;
    for (const job of jobs) {
      const [member, { coordinator }] = [job.memberOn(node), job.attachment];
      if (!member) continue;
      if (!exit.hasStarted && !member.hello) coordinator.fault(reason, node);
      coordinator.membership.onExit(member, reason, {
        isCrash: job.name === suspect && exit.cause !== 'memory',
      });
    }

    if (!jobs[0]?.group.isShared || !exit.hasStarted) return;
    if (exit.cause === 'outside' && !this.isRepeat(exit.job)) return;
    const culprit = jobs.find(({ name }) => name === suspect);
    if (culprit) this.isolate(culprit, node, exit.reason);
    else if (suspect === undefined) this.split(jobs, node);
  }

  private isRepeat(job: string | undefined): boolean {
    if (job === undefined) return false;
    const [before = -Infinity, now] = [this.killedAt.get(job), this.options.clock.monotonic()];
    this.killedAt.set(job, now);
    return now - before < REPEAT_MS;
  }

  private isolate(job: HostedJob, node: string, reason: string): void {
    const message =
      `"${job.name}" brought down the shared node ${node}: ${reason}. ` +
      'It runs in processes of its own until its code changes';
    job.attachment.log('error', message);
    this.disruptions.set(job.name, { code: codeOf(job), node, message });
    this.enforce(job);
  }

  private split(jobs: HostedJob[], node: string): void {
    const half = jobs.slice(Math.ceil(jobs.length / 2));
    const names = half.map(({ name }) => `"${name}"`).join(', ');
    this.options.log(
      'warn',
      `node ${node} went down while it ran no topology's code. To find the cause, ${names} will run apart from the rest`,
    );
    const group = this.options.createGroup({ isShared: true });
    for (const job of half) job.moveTo(group);
  }
}
