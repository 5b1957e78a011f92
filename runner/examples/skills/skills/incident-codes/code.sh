sed -e 's/ .*//' -e 's/^disk$/STORAGE-7/' -e 's/^timeout$/NET-2/' "$1"
