import { TopicPattern } from './topic-pattern.js';

/** Decides which topics a source takes. */
export class TopicSelector {
  readonly patterns: readonly TopicPattern[];
  private readonly excluded: readonly TopicPattern[];

  constructor(filters: readonly string[], exclude: readonly string[] = []) {
    this.patterns = filters.map((filter) => new TopicPattern(filter));
    this.excluded = exclude.map((filter) => new TopicPattern(filter));
  }

  /** The first pattern that takes `topic`. A catch-all leaves out Freshet's own traffic, which would loop. */
  patternFor(topic: string): TopicPattern | undefined {
    if (this.excluded.some((pattern) => pattern.matches(topic))) return undefined;
    return this.patterns.find((pattern) => pattern.matches(topic) && !(pattern.isCatchAll && isOwn(topic)));
  }
}

const isOwn = (topic: string): boolean => topic.startsWith('freshet/') || topic.startsWith('simulated/');
