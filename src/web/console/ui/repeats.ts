function ignore(event: Event): void {
  if ((event.target as Element).closest('[data-repeats]')) return;
  event.preventDefault();
  event.stopPropagation();
}

/**
 * A double click is one click and a held Enter one press, since the first may put something else in its place.
 * In an element with `data-repeats`, each counts.
 */
export function ignoreRepeats(): void {
  addEventListener('click', (event) => event.detail > 1 && ignore(event), true);
  addEventListener(
    'keydown',
    (event) => event.repeat && event.key === 'Enter' && !(event.target instanceof HTMLTextAreaElement) && ignore(event),
    true,
  );
}
