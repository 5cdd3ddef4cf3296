import { ensure } from '../../platform/collections.js';
import type { JobFolder } from '../job-folder.js';
import type { HostOrder, NodeProcess } from './node-process.js';

interface Node {
  process: NodeProcess;
  jobs: Set<string>;
}

/** A process for each node that some job of the group uses. It starts with its first job, and ends with its last. */
export class NodeGroup {
  private readonly nodes = new Map<string, Node>();

  constructor(
    /** Whether the group may have several jobs. */
    readonly isShared: boolean,
    private readonly startProcess: (node: string, firstJob: JobFolder) => NodeProcess,
  ) {}

  get processes(): NodeProcess[] {
    return [...this.nodes.values()].map(({ process }) => process);
  }

  hasProcessFor(node: string): boolean {
    return this.nodes.has(node);
  }

  jobsOn(node: string): string[] {
    return [...(this.nodes.get(node)?.jobs ?? [])];
  }

  /** Puts a job on these nodes, once it has left all others. */
  async host(order: HostOrder, ids: string[]): Promise<void> {
    const job = order.folder.name;
    await this.release(job, ids);
    for (const id of ids) {
      const node = ensure(this.nodes, id, () => ({
        process: this.startProcess(id, order.folder),
        jobs: new Set<string>(),
      }));
      node.jobs.add(job);
      node.process.host(order);
    }
  }

  /** Ends a job's tasks and keeps its processes, for its next version. */
  async suspend(job: string, keepSources: string[]): Promise<void> {
    await Promise.all(this.nodesOf(job).map(([, { process }]) => process.release(job, keepSources)));
  }

  /** Takes a job off every node that is not in `staying`. */
  async release(job: string, staying: string[] = []): Promise<void> {
    const leaving = this.nodesOf(job).filter(([id]) => !staying.includes(id));
    await Promise.all(
      leaving.map(([id, { process, jobs }]) => {
        jobs.delete(job);
        if (jobs.size > 0) return process.release(job, []);
        this.nodes.delete(id);
        return process.stop();
      }),
    );
  }

  private nodesOf(job: string): [string, Node][] {
    return [...this.nodes].filter(([, { jobs }]) => jobs.has(job));
  }
}
