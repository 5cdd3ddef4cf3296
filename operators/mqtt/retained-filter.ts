// A broker sends its retained messages again on every SUBSCRIBE, and a source takes them only when a filter is first
// used. A filter is recorded as used once its retained messages are all synced. Until then, a retained message is taken
// if the log has none for its topic. The log's records stay unconfirmed meanwhile, so that they can be searched after a
// crash.
import type { SourceContext } from 'freshet';
import { matches } from 'freshet/formats';
import type { Message } from '../reading.js';

export class RetainedFilter {
  /** Whether some filter's retained messages may not all be logged yet. */
  isPending: boolean;
  private usedBeforeConnecting: readonly string[] = [];
  private readonly taken = new Set<string>();

  /** `used` lists the filters whose retained messages have already been logged. */
  constructor(
    context: SourceContext<Message>,
    private readonly isWanted: boolean,
    private readonly requested: readonly string[],
    public used: string[],
  ) {
    this.isPending = isWanted && requested.some((filter) => !used.includes(filter));
    if (!this.isPending) this.finish();
    else for (const { value } of context.unconfirmed()) this.taken.add(context.topicPrefix + value.topic);
  }

  onNewConnection(): void {
    this.usedBeforeConnecting = this.used;
    if (!this.isPending) this.taken.clear();
  }

  /** Whether to take a retained message. Returns true at most once for each topic. */
  takes(topic: string): boolean {
    if (
      !this.isWanted ||
      this.taken.has(topic) ||
      this.usedBeforeConnecting.some((filter) => matches(filter, topic))
    )
      return false;
    this.taken.add(topic);
    return true;
  }

  finish(): void {
    this.isPending = false;
    this.used = [...new Set([...this.used, ...this.requested])];
  }
}
