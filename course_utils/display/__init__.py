"""What every notebook output shares: HTML, colors and the lifecycle of widgets."""
