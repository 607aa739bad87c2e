import { Redactor } from '../local/redactor.js';

/** Only the start of a command's errors is shown, so only that is searched. */
const SEARCHED = 4000;
/** A shorter value is more likely a setting, such as "true", than a secret. */
const SHORTEST_VALUE = 6;
/** A word of this length is hidden even if it is only a part of a value, such as one line of a private key. */
const LONG_WORD = /[\w+/=.-]{16,}/g;
const HIDDEN = '[from the state]';

/** Takes a state's values out of a command's errors. A provider may keep a secret under any key, so all are hidden. */
export class StateRedactor {
  /** The last two different texts: during a write, the old state and the new one. */
  private states: string[] = [];

  learn(text: string): void {
    if (text.trim() !== '' && !this.states.some((known) => known.trimEnd() === text.trimEnd()))
      this.states = [...this.states.slice(-1), text];
  }

  redact(errors: string): string {
    const start = errors.length > SEARCHED ? errors.slice(0, SEARCHED).replace(/\S{0,1000}$/, '') : errors;
    const values = this.states.flatMap(valuesIn).sort((a, b) => b.length - a.length);
    const withoutValues = values.reduce((rest, value) => rest.replaceAll(value, HIDDEN), start);
    const hide = (word: string) => (values.some((value) => value.includes(word)) ? HIDDEN : word);
    // The patterns cover a state that a failing `get` command printed, whose values were never learnt.
    return new Redactor().redact(withoutValues.replace(LONG_WORD, hide));
  }
}

/** Each text value, both as it is and as JSON spells it. Those that only say which resource it is are left out. */
function valuesIn(state: string): string[] {
  const values = new Set<string>();
  try {
    JSON.parse(state, function (this: object, key, value: unknown) {
      const namesResource = 'instances' in this || key === 'terraform_version';
      if (typeof value === 'string' && value.length >= SHORTEST_VALUE && !namesResource)
        values.add(value).add(JSON.stringify(value).slice(1, -1));
      return value;
    });
    return [...values];
  } catch {
    return [state];
  }
}
