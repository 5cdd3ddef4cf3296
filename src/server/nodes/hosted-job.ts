import type { Coordinator } from '../../coordinator/coordinator.js';
import type { Member } from '../../coordinator/membership/member.js';
import { Serial } from '../../platform/async.js';
import type { Logger } from '../../platform/logger.js';
import type { JobVersion } from '../job/version.js';
import type { NodeGroup } from './node-group.js';
import type { Print } from './node-process.js';

/** An execution, as its nodes know it. */
export interface Attachment {
  version: JobVersion;
  coordinator: Coordinator;
  log: Logger;
  print: Print;
}

/** A job's presence on the local nodes, across its versions. */
export class HostedJob {
  readonly name: string;
  /** False between two versions, when the attachment's coordinator has stopped. */
  isExecuting = false;
  /** Changes are made one at a time, so a log is closed in one process before another opens it. */
  private readonly changes = new Serial();

  constructor(
    public attachment: Attachment,
    public group: NodeGroup,
  ) {
    this.name = attachment.version.folder.name;
  }

  /** The local members of the running execution's cluster. */
  get members(): Member[] {
    return this.isExecuting
      ? this.attachment.coordinator.membership.all.filter(({ spec }) => !spec.remote)
      : [];
  }

  memberOn(node: string): Member | undefined {
    return this.members.find(({ id }) => id === node);
  }

  /** A process that is running anyway costs little to join, and the job's plans then allow for its other work. */
  joinRunningNodes(): void {
    for (const member of this.members) if (this.group.hasProcessFor(member.id)) member.wake();
  }

  /** Has the group's processes match the members that are not dormant. */
  update(): Promise<void> {
    return this.changes.run(async () => {
      if (!this.isExecuting) return;
      const { version, coordinator } = this.attachment;
      const { folder, config } = version;
      this.joinRunningNodes();
      await this.group.host(
        { folder, checkpointsUrl: config.checkpointsUrl, coordinator: coordinator.endpoint.self.address },
        this.members.flatMap(({ id, isDormant }) => (isDormant ? [] : id)),
      );
    });
  }

  /** To the coordinator, a move is a restart of all its local nodes. */
  moveTo(group: NodeGroup): void {
    const from = this.group;
    if (group === from) return;
    this.group = group;
    const { membership } = this.attachment.coordinator;
    for (const member of this.members)
      membership.onExit(member, 'the topology moves to other processes', { isCrash: false });
    void this.changes.run(() => from.release(this.name));
    void this.update();
  }

  detach(keepSources: string[]): Promise<void> {
    this.isExecuting = false;
    return this.changes.run(() => this.group.suspend(this.name, keepSources));
  }

  release(): Promise<void> {
    this.isExecuting = false;
    return this.changes.run(() => this.group.release(this.name));
  }
}
