from viewer.components.markup import highlighted

PLAIN = "Subject: one\n\n--edge\nHello.\n"
MULTIPART = 'Content-Type: multipart/mixed; boundary="edge"\n\n--edge\nContent-Type: text/html\n\n<b>a</b>\n--edge--\n'


def test_a_file_is_highlighted_the_same_whatever_came_before_it():
    alone = highlighted("mail.eml", PLAIN)
    highlighted("mail.eml", MULTIPART)
    assert highlighted("mail.eml", PLAIN) == alone
