import { render } from 'preact';
import { App } from './app.tsx';
import { ignoreRepeats } from './ui/repeats.ts';
import { applySavedTheme } from './ui/theme.tsx';
import './styles/index.css';

applySavedTheme();
ignoreRepeats();
render(<App />, document.body);
