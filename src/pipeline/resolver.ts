import type { Message } from '../core/message.ts';
import { compileAllRules, compileRules } from '../match/rules.ts';
import type { Choice } from './model.ts';

export interface Resolution<Target> {
  readonly targets: readonly Target[];
  /** The indexes of the rules that matched. */
  readonly rules: readonly number[];
}

/** Chooses where a message goes. Single choices are built ahead, so that resolving allocates nothing. */
export function compileResolver<Target>(
  choice: Choice,
  targetsOf: (bindingId: string) => readonly Target[],
): (message: Message) => Resolution<Target> {
  const choose = (ids: readonly string[], rules: readonly number[] = []): Resolution<Target> => ({
    targets: [...new Set(ids)].flatMap(targetsOf),
    rules,
  });
  if (choice.type === 'fixed') {
    const fixed = choose(choice.binding_ids);
    return () => fixed;
  }
  const fallback = choose(choice.fallback === undefined ? [] : [choice.fallback]);
  if (choice.type === 'header') {
    const byValue = new Map(Object.entries(choice.by_value).map(([value, id]) => [value, choose([id])]));
    return (message) => {
      const value = message.header(choice.header);
      return (value !== undefined && byValue.get(String(value))) || fallback;
    };
  }
  const { rules } = choice;
  const byRule = rules.map((rule, index) => choose([rule.binding_id], [index]));
  if (!choice.every_match) {
    const firstMatch = compileRules(rules);
    return (message) => {
      const index = firstMatch(message);
      return index < 0 ? fallback : (byRule[index] as Resolution<Target>);
    };
  }
  const allMatches = compileAllRules(rules);
  return (message) => {
    const matched = allMatches(message);
    if (matched.length <= 1) return byRule[matched[0] ?? rules.length] ?? fallback;
    const ids = matched.map((index) => rules[index]?.binding_id ?? '');
    return choose(ids, matched);
  };
}
