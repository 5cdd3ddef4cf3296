// Tracks which nodes are in the cluster, and which are alive. protocol/membership.ts has the messages.
//
// - A node has at most one session, which belongs to one process (incarnation) of that node. A session is open once
//   its first heartbeat arrives. A lost session never resumes: the node must join again.
// - Each acknowledged heartbeat renews the node's lease until `timeoutMs` after that heartbeat was *sent*.
// - Silence ends a session only after more than `timeoutMs` since a heartbeat *arrived*. So the lease has expired
//   before the node's tasks are deployed elsewhere, with no need for the two clocks to agree.
// - A session ends sooner if its process is known to have ended, or if the coordinator gives the node up.
// - A dormant node has no process. It is woken when a plan needs it, and from then on is a node like any other.
// - Nothing here is stored. A new coordinator learns of the nodes from their hellos.
import { type Cancel, every } from '../../platform/clock.js';
import { VERSION } from '../../platform/installation.js';
import { Throttle } from '../../platform/throttle.js';
import {
  type Heartbeat,
  type CoordinatorApi,
  type HeartbeatAck,
  type Hello,
  describeCrash,
  DISCOVERY_ADDRESS,
  PORTS,
  remoteNodeAddress,
} from '../../protocol/membership.js';
import type { SSTableStorage } from '../../stores/checkpoints/sstables.js';
import { ANYONE, type Endpoint, type Peer } from '../../transport/endpoint.js';
import { type Cluster, isForeignNode, type NodeSpec } from './cluster.js';
import { Member } from './member.js';
import { WorkerSession } from './worker-session.js';

const TICK_MS = 500;
const TICKS_PER_SECOND = 1_000 / TICK_MS;
const UNAUTHENTICATED_CALLS_PER_MINUTE = 10;
const MAX_NODES = 5_000;
/** Plans leave out a woken node that has not loaded the topology by then. */
const WAKE_MS = 30_000;

export interface MembershipListener {
  apiFor(node: string): CoordinatorApi;
  /** Served to nodes that cannot reach the checkpoint store themselves. */
  readonly tables: SSTableStorage;
  /** A session has opened, and the node has confirmed it. */
  onJoin(member: Member, session: WorkerSession): void;
  onWorkReport(member: Member): void;
  onLoss(member: Member, reason: string): void;
  /** The node's process has ended without being asked to. */
  onCrash(member: Member): void;
  /** One side has refused the other. `awaited` is the remote node that is still missing as a result, if any. */
  onDecline(awaited: Member | undefined, reason: string): void;
  /** Called once a second, whether or not the broker is connected. */
  onSecond(): void;
}

export class Membership {
  readonly members = new Map<string, Member>();
  private readonly byAddress = new Map<string, Member>();
  /** Incarnations that have ended, or that a newer process with the same name has replaced. */
  private readonly retired = new Set<string>();
  private readonly unauthenticatedCalls: Throttle;
  private sessions = 0;
  private ticks = 0;
  private cancelTicks: Cancel | undefined;
  private leader = { job: '', fencingToken: 0 };

  constructor(
    private readonly endpoint: Endpoint,
    private readonly cluster: Cluster,
    private readonly listener: MembershipListener,
  ) {
    this.unauthenticatedCalls = new Throttle(endpoint.clock, UNAUTHENTICATED_CALLS_PER_MINUTE, 60_000);
    for (const spec of cluster.nodes) this.add(spec);
  }

  get all(): Member[] {
    return [...this.members.values()];
  }

  add(spec: NodeSpec): Member {
    const member = new Member(spec, true);
    this.members.set(spec.id, member);
    return member;
  }

  /** Removes a local node from the cluster permanently. */
  remove(member: Member, reason: string): void {
    if (member.peer) this.retired.add(member.peer.incarnation);
    this.members.delete(member.id);
    this.lose(member, reason);
  }

  open(job: string, fencingToken: number): void {
    const { endpoint } = this;
    this.leader = { job, fencingToken };
    if (this.cluster.open) endpoint.listenAt(DISCOVERY_ADDRESS);
    endpoint.bind(PORTS.announce, (_, from) => this.sessionOf(from) ?? endpoint.send(from, PORTS.call, null));
    endpoint.bind<Hello>(PORTS.hello, (hello, from) => this.onHello(hello, from));
    endpoint.bind<Heartbeat>(PORTS.heartbeat, (heartbeat, from) => this.onHeartbeat(heartbeat, from));
    endpoint.bind(PORTS.bye, (_, from) => this.onBye(from));
    endpoint.bind<string>(PORTS.decline, (reason) => this.listener.onDecline(undefined, reason));
    this.cancelTicks = every(endpoint.clock, TICK_MS, () => this.tick());
  }

  close(): void {
    this.cancelTicks?.();
    for (const port of Object.values(PORTS)) this.endpoint.bind(port, () => {});
    for (const member of this.members.values()) member.session?.close();
  }

  /** A node with the wrong key finds that out only when it receives a message that it cannot authenticate. */
  callUnauthenticated(address: string): void {
    if (!address.startsWith(remoteNodeAddress('')) || !this.unauthenticatedCalls.admits()) return;
    this.endpoint.send({ address, incarnation: ANYONE }, PORTS.call, null);
  }

  lose(member: Member, reason: string): void {
    const { session, wakingMs } = member;
    session?.close();
    member.session = member.work = member.wakingMs = undefined;
    if (session?.confirmed || wakingMs !== undefined) this.listener.onLoss(member, reason);
  }

  /**
   * Call this when a node's process is known to have ended, so that there is no wait for the timeout. Unless
   * `isCrash` is false, the records that the job was reading there come under suspicion.
   */
  onExit(member: Member, reason: string, { isCrash = true } = {}): void {
    const { peer } = member;
    if (peer && !this.retired.has(peer.incarnation)) {
      this.retired.add(peer.incarnation);
      if (isCrash) this.listener.onCrash(member);
    }
    this.lose(member, reason);
  }

  private sessionOf({ address, incarnation }: Peer): WorkerSession | undefined {
    const session = this.byAddress.get(address)?.session;
    return session?.peer.incarnation === incarnation ? session : undefined;
  }

  private onHello(hello: Hello, from: Peer): void {
    if (isForeignNode(this.cluster, from.address)) return;
    const { id } = hello;
    const known = this.members.get(id);
    const reason = this.reasonToDecline(hello, from, known);
    if (reason) {
      this.endpoint.send(from, PORTS.decline, `${this.leader.job}: ${reason}`);
      return this.listener.onDecline(known?.isPresent || !known?.spec.remote ? undefined : known, reason);
    }
    if (this.sessionOf(from)) return;
    // A hello may arrive after its sender has been replaced.
    if (this.retired.has(from.incarnation) && (known?.session?.confirmed || !known?.spec.remote)) {
      // If the sender is still alive, it did not hear the other process claim its name.
      const replaced = `${this.leader.job}: another node named "${id}" has taken this one's place`;
      return this.endpoint.send(from, PORTS.decline, replaced);
    }

    const member = known ?? new Member({ id, tags: [], remote: true, settings: {} }, false);
    if (member.peer && member.peer.incarnation !== from.incarnation) this.onRestart(member, hello);
    this.retired.delete(from.incarnation);
    member.onHello(hello, from);
    if (!member.spec.remote) for (const other of this.all) if (!other.spec.remote) other.device ??= hello;
    this.members.set(id, member);
    this.byAddress.set(from.address, member);
    const invitation = { ...this.leader, session: ++this.sessions, settings: member.settings };
    member.session = new WorkerSession(
      this.endpoint,
      id,
      member.peer!,
      invitation,
      this.listener.apiFor(id),
      this.listener.tables,
    );
    this.endpoint.send(from, PORTS.invite, invitation);
  }

  private onRestart(member: Member, { lastCrash }: Hello): void {
    const isCulprit = lastCrash?.job === this.leader.job;
    const cause = lastCrash?.job && `its process ended ${describeCrash(lastCrash)}`;
    if (isCulprit) member.disruption = `node ${member.id}, which others share, has restarted: ${cause}`;
    this.onExit(member, cause ?? 'it has restarted', { isCrash: !lastCrash || isCulprit });
  }

  private reasonToDecline({ id, version }: Hello, from: Peer, known: Member | undefined): string | undefined {
    if (version !== VERSION) return `node ${id} runs Freshet ${version}, and the coordinator runs ${VERSION}`;
    if (known && !known.spec.remote && from.address === remoteNodeAddress(id)) {
      return `two nodes are named "${id}": one is local to the run. Mark it "remote", or choose another --name`;
    }
    if (!known && this.members.size >= MAX_NODES) return `a cluster can have ${MAX_NODES} nodes at most`;
    return undefined;
  }

  private onHeartbeat({ session: number, sentAt, node, otherJobs, work }: Heartbeat, from: Peer): void {
    const { endpoint } = this;
    const session = this.sessionOf(from);
    // The sender's session was lost, so it must join again.
    if (!session) return endpoint.send(from, PORTS.call, null);
    if (session.invitation.session !== number) return;
    const ack: HeartbeatAck = { job: this.leader.job, session: number, sentAt, now: endpoint.clock.now() };
    endpoint.send(from, PORTS.heartbeatAck, ack);

    const member = this.members.get(session.node)!;
    session.silentMs = 0;
    [member.report, member.otherJobs] = [node, otherJobs];
    if (!session.confirmed) {
      session.confirmed = true;
      this.listener.onJoin(member, session);
    }
    if (!work || sentAt < session.reportedAt) return;
    [member.work, session.reportedAt] = [work, sentAt];
    this.listener.onWorkReport(member);
  }

  private onBye(from: Peer): void {
    const session = this.sessionOf(from);
    if (!session) return;
    this.retired.add(from.incarnation);
    this.lose(this.members.get(session.node)!, 'it has stopped');
  }

  /** Silence is counted in ticks, so that a broker outage or a pause of this process times no node out. */
  private tick(): void {
    const { endpoint } = this;
    const isTimeToCall = this.ticks++ % TICKS_PER_SECOND === 0;
    if (isTimeToCall) this.listener.onSecond();
    if (!endpoint.connected) return;
    for (const member of this.members.values()) {
      if (member.wakingMs !== undefined && !member.isPresent && (member.wakingMs += TICK_MS) > WAKE_MS)
        this.lose(member, `it has not started in ${WAKE_MS / 1_000} s`);
      const { session, spec } = member;
      if (!session) {
        if (!isTimeToCall || !spec.remote || !member.listed) continue;
        endpoint.send({ address: remoteNodeAddress(spec.id), incarnation: ANYONE }, PORTS.call, null);
        continue;
      }
      const { timeoutMs } = session.invitation.settings;
      // One extra tick, since the first may come right after a heartbeat and the lease must have expired.
      if ((session.silentMs += TICK_MS) > timeoutMs + TICK_MS)
        this.lose(member, `it was silent for ${timeoutMs} ms`);
      else if (!session.confirmed && isTimeToCall)
        endpoint.send(session.peer, PORTS.invite, session.invitation);
    }
  }
}
