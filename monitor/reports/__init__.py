"""Write the HTML reports and the CSV file of the commands that process recordings."""
