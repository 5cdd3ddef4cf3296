// Sends a command with the server's token. The token is kept in this module's memory alone, and travels only in a
// header that the page sets. So it is in no address, history or storage, and no other site can have it sent.
import { request, RequestError } from './api.js';
import { h } from './dom.js';

let token: string | undefined;

export interface Command {
  name: string;
  argument: unknown;
  /** On the button that sends it. */
  verb: string;
  question: string;
  /** Given if the user must agree first. */
  warning?: string;
  tokenFile: string;
}

const shellWord = (text: string): string => `'${text.replaceAll("'", "'\\''")}'`;

/** Asks for the token if the page has none. Resolves to whether the user agrees. */
function ask({ verb, question, warning, tokenFile }: Command, refusal?: string): Promise<boolean> {
  const field = h('input', {
    type: 'password',
    required: '',
    autocomplete: 'off',
    pattern: '\\s*[\\w\\-]+\\s*',
  }) as HTMLInputElement;
  const cancel = h('button', { type: 'button' }, 'Cancel');
  const form = h(
    'form',
    {},
    h('h2', { id: 'question' }, question),
    warning && h('p', {}, warning),
    token === undefined && [
      refusal && h('p.alarming', {}, `Refused: ${refusal}.`),
      h('p', {}, "This needs the server's token. On the server's machine, its owner can print it:"),
      h('pre.payload', {}, `cat ${shellWord(tokenFile)}; echo`),
      h('label', {}, 'Token', field),
    ],
    h('p.actions', {}, cancel, h('button.primary', { class: warning && 'bad' }, verb)),
  );
  const dialog = h('dialog', { 'aria-labelledby': 'question' }, form) as HTMLDialogElement;
  cancel.addEventListener('click', () => dialog.close());
  form.addEventListener('submit', (event) => {
    event.preventDefault();
    token ??= field.value.trim();
    dialog.close('agreed');
  });
  document.body.append(dialog);
  dialog.showModal();
  return new Promise((resolve) =>
    dialog.addEventListener('close', () => {
      dialog.remove();
      resolve(dialog.returnValue === 'agreed');
    }),
  );
}

/** Resolves to `undefined` if the user cancels. `onSend` is called once the user has agreed. */
export async function sendCommand<T>(
  command: Command,
  onSend: () => void,
  refusal?: string,
): Promise<T | undefined> {
  if ((token === undefined || command.warning) && !(await ask(command, refusal))) return undefined;
  onSend();
  try {
    return await request<T>(`api/control/${command.name}`, {
      method: 'POST',
      headers: { authorization: `Bearer ${token}`, 'content-type': 'application/json' },
      body: JSON.stringify(command.argument),
      // A replay takes as long as its steps do.
      signal: null,
    });
  } catch (error) {
    if (!(error instanceof RequestError) || error.code !== 403) throw error;
    token = undefined;
    return sendCommand(command, onSend, error.message);
  }
}
