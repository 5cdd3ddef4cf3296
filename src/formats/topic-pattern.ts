import { filterProblem, matches, sharePrefixOf, withoutSharePrefix } from './topics.js';

const FIELD = /^:[\p{L}_][\p{L}\p{N}_]*$/u;

/** An MQTT filter in which a level such as `:device` is a `+` with a name. */
export class TopicPattern {
  /** The filter to subscribe to, with `+` for each named level. */
  readonly filter: string;
  /** Whether the first level is a wildcard, which takes in topics that the author may not have thought of. */
  readonly isCatchAll: boolean;
  private readonly fields: [name: string, level: number][];

  constructor(text: string) {
    this.filter = text.replace(/[^/]+/g, (level) => (FIELD.test(level) ? '+' : level));
    const problem = filterProblem(this.filter);
    if (problem) throw new Error(problem);

    this.isCatchAll = /^[+#]/.test(withoutSharePrefix(this.filter));
    const levels = withoutSharePrefix(text).split('/');
    this.fields = levels.flatMap((level, i) => (FIELD.test(level) ? [[level.slice(1), i]] : []));
  }

  filterUnder(prefix: string): string {
    return sharePrefixOf(this.filter) + prefix + withoutSharePrefix(this.filter);
  }

  matches(topic: string): boolean {
    return matches(this.filter, topic);
  }

  /** The named levels of a topic that matches, or `undefined` if the pattern names none. */
  fieldsOf(topic: string): Record<string, string> | undefined {
    if (this.fields.length === 0) return undefined;
    return Object.fromEntries(this.fields.map(([name, level]) => [name, levelOf(topic, level)]));
  }
}

function levelOf(topic: string, index: number): string {
  let start = 0;
  for (let i = 0; i < index; i++) start = topic.indexOf('/', start) + 1;
  const end = topic.indexOf('/', start);
  return end < 0 ? topic.slice(start) : topic.slice(start, end);
}
