import { render } from 'preact';
import { App } from './app.tsx';
import { applySavedTheme } from './ui/theme.tsx';
import './styles/index.css';

applySavedTheme();
render(<App />, document.body);
