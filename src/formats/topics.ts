const MAX_TOPIC_BYTES = 65_535;

/** Brokers close the connection on these. */
const UNSENDABLE = /[\p{Cc}\p{Cs}\p{Noncharacter_Code_Point}]/u;

function textProblem(text: string): string | undefined {
  if (text === '') return 'is empty';
  if (UNSENDABLE.test(text)) return 'holds a control character or broken Unicode';
  if (text.length * 3 > MAX_TOPIC_BYTES && Buffer.byteLength(text) > MAX_TOPIC_BYTES) {
    return `is longer than ${MAX_TOPIC_BYTES} bytes`;
  }
  return undefined;
}

export function quoteTopic(topic: string): string {
  return JSON.stringify(topic.length > 120 ? `${topic.slice(0, 120)}…` : topic);
}

/** Why nothing can be published to `topic`, if that is so. */
export function topicProblem(topic: string): string | undefined {
  if (typeof topic !== 'string') return `a topic must be a string, not ${typeof topic}`;
  const problem = textProblem(topic) ?? (/[+#]/.test(topic) ? 'holds a wildcard (+ or #)' : undefined);
  return problem && `the topic ${quoteTopic(topic)} ${problem}`;
}

/** Why `filter` cannot be subscribed to, if that is so. */
export function filterProblem(filter: string): string | undefined {
  const misplaced = /[^/][+#]|\+[^/]|#./s.test(filter);
  const problem =
    textProblem(filter) ??
    (misplaced ? 'misplaces a wildcard: + and # each take a whole level, and # comes last' : undefined);
  return problem && `the filter ${quoteTopic(filter)} ${problem}`;
}
