/** Makes text safe between tags or in an attribute. XML cannot hold control characters, even escaped. */
export function escapeXml(text: string): string {
  return text
    .replace(/[\p{Cc}\p{Cs}\uFFFE\uFFFF]/gu, ' ')
    .replace(/[<>&"']/g, (char) => `&#${char.charCodeAt(0)};`);
}
