// A broker sends its retained messages at every subscription, and only a filter's first ones count. A filter is noted
// as used once those are all on disk. Until then, a topic counts if the log does not have it yet: the log's
// records stay unconfirmed meanwhile, so that they can be looked through after a crash.
import type { SourceContext } from 'freshet';
import { matches } from 'freshet/formats';
import type { Message } from '../reading.js';

export class FirstRetained {
  /** Some filter's retained messages may not all be logged yet. */
  isPending: boolean;
  private spent: readonly string[] = [];
  private readonly taken = new Set<string>();

  /** `used` are the filters whose retained messages this log has had. */
  constructor(
    context: SourceContext<Message>,
    private readonly isWanted: boolean,
    private readonly asked: readonly string[],
    public used: string[],
  ) {
    this.isPending = isWanted && asked.some((filter) => !used.includes(filter));
    if (!this.isPending) this.finish();
    else for (const { value } of context.unconfirmed()) this.taken.add(context.topicPrefix + value.topic);
  }

  onNewConnection(): void {
    this.spent = this.used;
    if (!this.isPending) this.taken.clear();
  }

  /** Says yes once for a topic, at most. */
  takes(topic: string): boolean {
    if (!this.isWanted || this.taken.has(topic) || this.spent.some((filter) => matches(filter, topic)))
      return false;
    this.taken.add(topic);
    return true;
  }

  finish(): void {
    this.isPending = false;
    this.used = [...new Set([...this.used, ...this.asked])];
  }
}
