import { TopicSelector } from '../../formats/topic-selector.js';
import { covers } from '../../formats/topics.js';

/** What a source reads. The field names are part of the session file's format. */
export interface SourceTopics {
  /** Comes before each of the filters. */
  prefix: string;
  filters: readonly string[];
  exclude: readonly string[];
}

const selectors = new WeakMap<SourceTopics, TopicSelector>();

function selectorOf(topics: SourceTopics): TopicSelector {
  if (!selectors.has(topics)) selectors.set(topics, new TopicSelector(topics.filters, topics.exclude));
  return selectors.get(topics)!;
}

/** A source's subscriptions can match more than it takes: `#` leaves out results and control traffic. */
export const takes = (topics: SourceTopics, topic: string): boolean =>
  topic.startsWith(topics.prefix) && !!selectorOf(topics).patternFor(topic.slice(topics.prefix.length));

/** The filters as the broker sees them. */
export const filtersOf = (topics: SourceTopics): string[] =>
  selectorOf(topics).patterns.map((pattern) => pattern.filterUnder(topics.prefix));

/** Ignores `$SYS/` filters, which bring no input. */
export const coversAll = (wide: readonly string[], narrow: readonly string[]): boolean =>
  narrow.every((other) => other.startsWith('$SYS/') || wide.some((filter) => covers(filter, other)));

export const areEquivalent = (a: readonly string[], b: readonly string[]): boolean =>
  coversAll(a, b) && coversAll(b, a);
