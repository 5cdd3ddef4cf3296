// The coordinator's side of protocol/membership.ts: who is in the cluster, and who is still alive.
import { type Cancel, every } from '../platform/clock.js';
import { VERSION } from '../platform/installation.js';
import { Throttle } from '../platform/throttle.js';
import {
  type Beat,
  type CoordinatorApi,
  type Echo,
  type Hello,
  LOBBY,
  PORTS,
  remoteNodeAddress,
} from '../protocol/membership.js';
import type { TableArchive } from '../stores/checkpoints/tables.js';
import { ANYONE, type Endpoint, type Peer } from '../transport/endpoint.js';
import type { Cluster, NodeSpec } from './cluster.js';
import { Member } from './member.js';
import { WorkerSession } from './worker-session.js';

const TICK_MS = 500;
const TICKS_A_SECOND = 1_000 / TICK_MS;
const STRANGERS_A_MINUTE = 10;
const MAX_NODES = 5_000;

export interface MembershipEvents {
  apiFor(node: string): CoordinatorApi;
  /** For nodes that cannot reach the checkpoint store themselves. */
  readonly tables: TableArchive;
  /** A session has opened, and the node has confirmed it. */
  onJoin(member: Member, session: WorkerSession): void;
  onWork(member: Member): void;
  onLoss(member: Member, reason: string): void;
  /** The node's process has ended without being asked to. */
  onCrash(member: Member): void;
  onTurnedAway(member: Member | undefined, reason: string): void;
  /** A second has passed, with or without the broker. */
  onSecond(): void;
}

export class Membership {
  readonly members = new Map<string, Member>();
  private readonly byAddress = new Map<string, Member>();
  /** Processes that another has replaced under the same name, or that are known to have ended. */
  private readonly retired = new Set<string>();
  private readonly strangers: Throttle;
  private sessions = 0;
  private ticks = 0;
  private cancelTicks: Cancel | undefined;
  private terms = { job: '', term: 0 };

  constructor(
    private readonly endpoint: Endpoint,
    private readonly cluster: Cluster,
    private readonly events: MembershipEvents,
  ) {
    this.strangers = new Throttle(endpoint.clock, STRANGERS_A_MINUTE, 60_000);
    for (const spec of cluster.nodes) this.enlist(spec);
  }

  enlist(spec: NodeSpec): Member {
    const member = new Member(spec, true);
    this.members.set(spec.id, member);
    return member;
  }

  /** Takes a local node out of the cluster for good. */
  discharge(member: Member, reason: string): void {
    if (member.peer) this.retired.add(member.peer.incarnation);
    this.members.delete(member.id);
    this.lose(member, reason);
  }

  open(job: string, term: number): void {
    const { endpoint } = this;
    this.terms = { job, term };
    if (this.cluster.open) endpoint.listenAt(LOBBY);
    endpoint.bind(PORTS.announce, (_, from) => this.sessionOf(from) ?? endpoint.send(from, PORTS.call, null));
    endpoint.bind<Hello>(PORTS.hello, (hello, from) => this.onHello(hello, from));
    endpoint.bind<Beat>(PORTS.beat, (beat, from) => this.onBeat(beat, from));
    endpoint.bind(PORTS.bye, (_, from) => this.onBye(from));
    endpoint.bind<string>(PORTS.decline, (reason) => this.events.onTurnedAway(undefined, reason));
    this.cancelTicks = every(endpoint.clock, TICK_MS, () => this.tick());
  }

  close(): void {
    this.cancelTicks?.();
    for (const port of Object.values(PORTS)) this.endpoint.bind(port, () => {});
    for (const member of this.members.values()) member.session?.close();
  }

  /** A node with the wrong key learns so only by getting a message that it must refuse in turn. */
  callStranger(address: string): void {
    if (!address.startsWith(remoteNodeAddress('')) || !this.strangers.admits()) return;
    this.endpoint.send({ address, incarnation: ANYONE }, PORTS.call, null);
  }

  lose(member: Member, reason: string): void {
    const { session } = member;
    if (!session) return;
    session.close();
    member.session = member.work = undefined;
    if (session.confirmed) this.events.onLoss(member, reason);
  }

  /** The node's process is known to have ended, so there is no need to wait out its silence. */
  onExit(member: Member, reason: string): void {
    const { peer } = member;
    if (peer && !this.retired.has(peer.incarnation)) {
      this.retired.add(peer.incarnation);
      this.events.onCrash(member);
    }
    this.lose(member, reason);
  }

  private sessionOf({ address, incarnation }: Peer): WorkerSession | undefined {
    const session = this.byAddress.get(address)?.session;
    return session?.peer.incarnation === incarnation ? session : undefined;
  }

  private onHello(hello: Hello, from: Peer): void {
    const { id } = hello;
    const known = this.members.get(id);
    const objection = this.objectionTo(hello, from, known);
    if (objection) {
      this.endpoint.send(from, PORTS.decline, `${this.terms.job}: ${objection}`);
      return this.events.onTurnedAway(known?.isPresent || !known?.spec.remote ? undefined : known, objection);
    }
    if (this.sessionOf(from)) return;
    // A hello may arrive after its sender has been replaced.
    if (this.retired.has(from.incarnation) && (known?.session?.confirmed || !known?.spec.remote)) {
      // If it is alive after all, it could not hear its twin when that started.
      const twin = `${this.terms.job}: another node named "${id}" has taken this one's place`;
      return this.endpoint.send(from, PORTS.decline, twin);
    }

    const member = known ?? new Member({ id, tags: [], remote: true, settings: {} }, false);
    if (member.peer?.incarnation !== from.incarnation) this.onExit(member, 'it has restarted');
    this.retired.delete(from.incarnation);
    member.introduce(hello, from);
    this.members.set(id, member);
    this.byAddress.set(from.address, member);
    const invitation = { ...this.terms, session: ++this.sessions, settings: member.settings };
    member.session = new WorkerSession(
      this.endpoint,
      id,
      member.peer!,
      invitation,
      this.events.apiFor(id),
      this.events.tables,
    );
    this.endpoint.send(from, PORTS.invite, invitation);
  }

  private objectionTo({ id, version }: Hello, from: Peer, known: Member | undefined): string | undefined {
    if (version !== VERSION) return `node ${id} runs Freshet ${version}, and the coordinator runs ${VERSION}`;
    if (known && !known.spec.remote && from.address === remoteNodeAddress(id)) {
      return `two nodes are named "${id}": one is local to the run. Mark it "remote", or choose another --name`;
    }
    if (!known && this.members.size >= MAX_NODES) return `a cluster can have ${MAX_NODES} nodes at most`;
    return undefined;
  }

  private onBeat({ session: number, sentAt, node, work }: Beat, from: Peer): void {
    const { endpoint } = this;
    const session = this.sessionOf(from);
    // It was given up for dead, and must start again.
    if (!session) return endpoint.send(from, PORTS.call, null);
    if (session.invitation.session !== number) return;
    const echo: Echo = { job: this.terms.job, session: number, sentAt, now: endpoint.clock.now() };
    endpoint.send(from, PORTS.echo, echo);

    const member = this.members.get(session.node)!;
    session.silentMs = 0;
    member.report = node;
    if (!session.confirmed) {
      session.confirmed = true;
      this.events.onJoin(member, session);
    }
    if (!work || sentAt < session.reportedAt) return;
    [member.work, session.reportedAt] = [work, sentAt];
    this.events.onWork(member);
  }

  private onBye(from: Peer): void {
    const session = this.sessionOf(from);
    if (!session) return;
    this.retired.add(from.incarnation);
    this.lose(this.members.get(session.node)!, 'it has stopped');
  }

  /** Silence is counted in ticks, so that neither a lost broker nor a pause of this process condemns anyone. */
  private tick(): void {
    const { endpoint } = this;
    const isTimeToCall = this.ticks++ % TICKS_A_SECOND === 0;
    if (isTimeToCall) this.events.onSecond();
    if (!endpoint.connected) return;
    for (const member of this.members.values()) {
      const { session, spec } = member;
      if (!session) {
        if (!isTimeToCall || !spec.remote || !member.listed) continue;
        endpoint.send({ address: remoteNodeAddress(spec.id), incarnation: ANYONE }, PORTS.call, null);
        continue;
      }
      const { timeoutMs } = session.invitation.settings;
      // The first tick may come at once after a heartbeat, and the node's lease must have run out.
      if ((session.silentMs += TICK_MS) > timeoutMs + TICK_MS)
        this.lose(member, `it was silent for ${timeoutMs} ms`);
      else if (!session.confirmed && isTimeToCall)
        endpoint.send(session.peer, PORTS.invite, session.invitation);
    }
  }
}
