/** MQTT's special characters, those that NATS cannot carry, those that make a broker disconnect, and `%` itself. */
const UNSAFE = /[/+#$.*>@%\s\p{Cc}\p{Cs}\p{Noncharacter_Code_Point}]/gu;

/** Makes any text safe as one level of a topic, by percent-encoding. The empty text becomes `%`. */
export function topicLevel(text: string): string {
  const encode = (char: string): string =>
    Buffer.from(char).toString('hex').toUpperCase().replace(/../g, '%$&');
  return text.replace(UNSAFE, encode) || '%';
}
